//! A job that is yet to start.

use crate::error::check_call;
use crate::platform::jobs as host;
use crate::tasks::Draft;
use crate::{Error, ErrorKind, Result};

type OnEnd = Box<dyn FnOnce(&str) -> Draft + Send>;

/// Built by [`new`].
#[must_use = "nothing runs until `start` is called"]
pub struct Launch {
    launch: host::Launch,
    on_end: Option<OnEnd>,
}

/// A run of the job that has this name, by the version of the app that starts it.
///
/// ```no_run
/// # use gale::{jobs, tasks};
/// # #[derive(serde::Serialize, serde::Deserialize)]
/// # struct Counted { job: String }
/// # impl tasks::Task for Counted { const KIND: &str = "counted"; }
/// # let book = gale::blobs::put("text/plain", "")?;
/// let id = jobs::new("wordcount")
///     .input(&book.key)
///     .on_end(|id| tasks::new(&Counted { job: id.into() }))
///     .start()?;
/// # Ok::<(), gale::Error>(())
/// ```
pub fn new(name: impl Into<String>) -> Launch {
    let mut random = [0; 8];
    crate::fill_random(&mut random);
    let launch = host::Launch {
        id: format!("{:016x}", u64::from_le_bytes(random)),
        name: name.into(),
        params: Vec::new(),
        inputs: Vec::new(),
        after: None,
        skips_bad_records: false,
        is_dry_run: false,
        rate: None,
        forbids_backups: false,
        on_end: None,
    };
    Launch { launch, on_end: None }
}

impl Launch {
    /// Adds a blob to the files whose lines it reads.
    pub fn input(mut self, blob_key: impl Into<String>) -> Self {
        self.launch.inputs.push(blob_key.into());
        self
    }

    pub fn param(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.launch.params.push((name.into(), value.to_string()));
        self
    }

    /// It waits for that job, and fails if that does not succeed. If it reads lines, it reads that job's
    /// files after its own inputs.
    pub fn after(mut self, job_id: impl Into<String>) -> Self {
        self.launch.after = Some(job_id.into());
        self
    }

    /// A record on which the map fails, panics or runs out of time is left out, and is counted.
    pub fn skip_bad_records(mut self) -> Self {
        self.launch.skips_bad_records = true;
        self
    }

    /// For an [`update`](super::update).
    pub fn dry_run(mut self) -> Self {
        self.launch.is_dry_run = true;
        self
    }

    /// In place of the job's own [`rate`](super::Job::rate).
    pub fn rate(mut self, per_second: f64) -> Self {
        self.launch.rate = Some(per_second);
        self
    }

    /// A task that is slow gets no second attempt beside it. One that fails is still run again.
    pub fn without_backup_tasks(mut self) -> Self {
        self.launch.forbids_backups = true;
        self
    }

    /// Up to 64 letters, digits, `-` and `_`. No two jobs have one id, so code that may run twice, such
    /// as a task, starts the job only once.
    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.launch.id = id.into();
        self
    }

    /// The task, which is made from the job's id, is added when the job ends in whichever way.
    pub fn on_end(self, task: impl FnOnce(&str) -> Draft + Send + 'static) -> Self {
        Self { on_end: Some(Box::new(task)), ..self }
    }

    /// Gives its id. Fails with [`ErrorKind::AlreadyExists`] if that is taken. It is no part of any
    /// transaction.
    pub fn start(self) -> Result<String> {
        let Self { mut launch, on_end } = self;
        launch.on_end = on_end.map(|task| task(&launch.id).checked()).transpose()?;
        let texts = launch.params.iter().map(|(_, value)| value).chain(&launch.inputs);
        check_call(texts.map(String::len).chain(launch.on_end.iter().map(|task| task.payload.len())).sum())?;
        match host::start(&launch)? {
            true => Ok(launch.id),
            false => Err(Error::of(ErrorKind::AlreadyExists, format!("there is a job {}", launch.id))),
        }
    }
}
