//! Finds a request a seat, on this node or another, when none is to be had here at once.
//!
//! It waits at one node for a short while and then chooses again, so that it finds the instances
//! that its own waiting has called for.

use std::time::Duration;

use gale_network::Address;
use gale_sandbox::{Body, Failure, QUEUE_WAIT_MAX, Request, RequestBody};
use gale_scheduler::{Site, SiteState};
use http::{Method, Response};
use tokio::time::Instant;

use super::forward::{Offer, Unserved};
use super::{FrontEnd, Problem, Visit};
use crate::scaling::{Declined, Manner, homes_of};

const FIRST_WAIT: Duration = Duration::from_millis(50);
const REQUESTS_PER_FIRST_WAIT: u32 = 20;
const WAIT_MAX: Duration = Duration::from_secs(3);

/// What a request has learnt of the nodes.
#[derive(Default)]
struct Tried {
    /// Each lacked the version when it was asked in that manner.
    lacking: Vec<(Address, Manner)>,
    unable: Vec<Address>,
    /// A node that has the version cannot take the request, so starting it on another would not help.
    refusal: Option<Declined>,
}

impl FrontEnd {
    pub(super) async fn serve_anywhere(
        &self,
        visit: &Visit<'_>,
        mut request: Request,
    ) -> Result<Response<Body>, Problem> {
        let (platform, mut tried) = (&self.platform, Tried::default());
        let (mut arrived, mut wait) = (Instant::now(), FIRST_WAIT);
        let mut may_repeat = is_safe_to_repeat(visit, &request);
        while let Some((address, manner)) = self.choose(visit, &tried) {
            // Choosing again has a cost, which a long queue must pay seldom, and not all at once.
            let rounds = self.requests_at(visit, address) / REQUESTS_PER_FIRST_WAIT;
            wait = wait.max(FIRST_WAIT * rounds).min(WAIT_MAX);
            let until = (Instant::now() + wait.mul_f32(1.0 - fastrand::f32() / 2.0))
                .min(arrived + QUEUE_WAIT_MAX)
                .min(request.deadline);
            let unserved = if address == platform.cluster().network().address() {
                match platform.hosts.seat(platform, visit.version, manner, (arrived, until)).await {
                    Ok(seat) => return Ok(self.serve_here(seat, request).await?),
                    Err(declined) => Unserved::Declined(declined),
                }
            } else {
                match self.forward(address, Offer { visit, manner, arrived, until }, &mut request).await {
                    Ok(outcome) => return Ok(outcome?),
                    Err(unserved) => unserved,
                }
            };
            match unserved {
                Unserved::Declined(Declined::NotHere) => tried.lacking.push((address, manner)),
                Unserved::Declined(declined @ (Declined::Busy | Declined::Loading)) => {
                    // Compiling may take longer than a request may queue.
                    arrived = if declined == Declined::Loading { Instant::now() } else { arrived };
                    (wait, tried) = (2 * wait, Tried::default());
                }
                Unserved::Declined(refusal @ (Declined::QueueIsFull | Declined::DoesNotStart)) => {
                    tried.unable.push(address);
                    tried.refusal = Some(refusal);
                }
                Unserved::Unanswered(cause) if !std::mem::take(&mut may_repeat) => {
                    visit.version.log_error(
                        visit.id,
                        &format!("the node {address} took the request, and failed: {cause}"),
                    );
                    // Queues and cron try again by themselves, as they do when their own node fails.
                    return Err(match visit.client.is_background() {
                        true => Problem::Unavailable { has_run: false },
                        false => Problem::NodeLost,
                    });
                }
                Unserved::Declined(Declined::NodeIsUnable)
                | Unserved::Undelivered
                | Unserved::Unanswered(_) => tried.unable.push(address),
            }
            if Instant::now() >= request.deadline {
                visit.version.log_error(visit.id, &Failure::TimedOut.to_string());
                return Err(Problem::Timeout);
            } else if arrived.elapsed() >= QUEUE_WAIT_MAX {
                return Err(overloaded(visit, &format!("no seat came free in {QUEUE_WAIT_MAX:?}")));
            }
        }
        Err(match tried.refusal {
            Some(Declined::QueueIsFull) => overloaded(visit, "the queue is full"),
            _ => Problem::Unavailable { has_run: false },
        })
    }

    fn requests_at(&self, visit: &Visit, address: Address) -> u32 {
        match address == self.platform.cluster().network().address() {
            true => visit.version.requests_here(),
            false => visit.loaded.remote_loads.at(address),
        }
    }

    fn choose(&self, visit: &Visit, tried: &Tried) -> Option<(Address, Manner)> {
        let (record, cluster) = (&visit.version.record, self.platform.cluster());
        let (view, here) = (self.platform.view.borrow().clone(), cluster.network().address());
        let sites = view.sites(record.id);
        if let Some(address) = self.less_loaded_of_two(visit, sites, tried) {
            return Some((address, Manner::Decline));
        }
        let placed = |state| sites.iter().filter(move |site| site.state == state).map(|site| site.address);
        let mut starting: Vec<_> = placed(SiteState::Starting).collect();
        fastrand::shuffle(&mut starting);
        let mut choices: Vec<_> =
            placed(SiteState::Failing).map(|address| (address, Manner::Decline)).collect();
        if tried.refusal.is_none() {
            starting.extend(homes_of(&cluster.roster(), &visit.version.app.id, &record.service));
        }
        // A request waits for a compiler only if no node that it tries has the code.
        for manner in [Manner::StartIfCompiled, Manner::Start] {
            choices.extend(starting.iter().map(|&address| (address, manner)));
        }
        choices.extend(tried.refusal.is_none().then_some((here, Manner::Start)));
        choices.into_iter().find(|&(address, manner)| tried.allows(address, manner))
    }

    /// This node is one of the two if it has an instance, and wins a tie.
    fn less_loaded_of_two(&self, visit: &Visit, sites: &[Site], tried: &Tried) -> Option<Address> {
        let here = self.platform.cluster().network().address();
        let pressure = |requests: u32, seats: u32| (requests / seats.max(1), requests);
        let own = visit.loaded.ready_program().map(|program| program.occupancy());
        let own = own.filter(|own| own.seats > 0 && tried.allows(here, Manner::Decline));
        let is_open = |site: &&Site| {
            site.takes_requests() && site.address != here && tried.allows(site.address, Manner::Decline)
        };
        let mut others =
            fastrand::choose_multiple(sites.iter().filter(is_open), if own.is_some() { 1 } else { 2 });
        fastrand::shuffle(&mut others);
        let of_other = |site: &Site| {
            let seats = site.instances.saturating_mul(visit.version.record.scaling.seats);
            (pressure(visit.loaded.remote_loads.at(site.address), seats), site.address)
        };
        let candidates = own.map(|own| (pressure(own.requests, own.seats), here)).into_iter();
        candidates
            .chain(others.into_iter().map(of_other))
            .min_by_key(|(pressure, _)| *pressure)
            .map(|(_, address)| address)
    }
}

impl Tried {
    fn allows(&self, address: Address, manner: Manner) -> bool {
        !self.unable.contains(&address) && !self.lacking.contains(&(address, manner))
    }
}

/// Cron's requests are GETs that change things.
fn is_safe_to_repeat(visit: &Visit, request: &Request) -> bool {
    [Method::GET, Method::HEAD, Method::OPTIONS].contains(&request.head.method)
        && matches!(request.body, RequestBody::Whole(_))
        && !visit.client.is_background()
}

fn overloaded(visit: &Visit, cause: &str) -> Problem {
    visit.version.log_error(visit.id, &format!("every instance is busy, and {cause}"));
    Problem::Overloaded { has_run: false }
}
