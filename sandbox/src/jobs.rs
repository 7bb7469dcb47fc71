//! Runs a version's jobs. Each call has a new sandbox, which belongs to no instance.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use gale_machine::random_id;
use gale_services::jobs::{Call, Description, Halt, JobCode, Orders, Port};
use gale_services::logs::RequestId;
use gale_services::{Code, Result};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use crate::host::JobRole;
use crate::instances::InstanceId;
use crate::sandbox::Sandbox;
use crate::turns::{outside_turns, take_turns};
use crate::{Failure, Program, QUEUE_WAIT_MAX};

const DESCRIBE_TIME_MAX: Duration = Duration::from_secs(10);

pub struct ProgramJobs(pub Arc<Program>);

#[async_trait]
impl JobCode for ProgramJobs {
    async fn describe(&self, call: &Call) -> Result<Description> {
        // The caller may be a sandbox, whose turns are its own.
        let describing = JoinSet::from_iter([describe(self.0.clone(), call.clone())]).join_next().await;
        match describing.and_then(Result::ok) {
            Some(Ok(described)) => described.map_err(|cause| Code::Invalid.because(cause)),
            Some(Err(Failure::Crashed(cause))) => Err(Code::Invalid.because(cause)),
            Some(Err(failure)) => Err(Code::Unavailable.because(failure.to_string())),
            None => Err(Code::Unavailable.because("the node stopped work on it")),
        }
    }

    async fn run(&self, call: &Call, orders: Orders, port: Arc<Port>) -> Result<(), Halt> {
        let run = pin!(async {
            let _admission = self.0.tenant.admit(Instant::now() + QUEUE_WAIT_MAX).await?;
            let _ticking = self.0.tenant.pool.ticker.keep_ticking();
            port.begin();
            start(&self.0, JobRole::Task(port)).await?.run_task(call, orders).await
        });
        outside_turns(&self.0, run).await.unwrap_or_else(|failure| match failure {
            Failure::Crashed(cause) => Err(Halt::Failed(cause)),
            other => Err(Halt::Passing(other.to_string())),
        })
    }
}

async fn describe(program: Arc<Program>, call: Call) -> Result<Result<Description, String>, Failure> {
    let _admission = program.tenant.admit(Instant::now() + QUEUE_WAIT_MAX).await?;
    let _ticking = program.tenant.pool.ticker.keep_ticking();
    let describe = async { start(&program, JobRole::Describing).await?.describe_job(&call).await };
    let too_slow = |_| Failure::Crashed(format!("the job's function ran for over {DESCRIBE_TIME_MAX:?}"));
    take_turns(&program, pin!(timeout(DESCRIBE_TIME_MAX, describe))).await.map_err(too_slow)?
}

async fn start(program: &Program, role: JobRole) -> Result<Box<Sandbox>, Failure> {
    Sandbox::start_as(program, InstanceId(random_id()), RequestId::default(), role).await
}
