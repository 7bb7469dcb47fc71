//! Slows the guessing of passwords. Each limit allows a burst of failures, and then one at a time.
//!
//! The tightest is on one client and one account together, so that a stranger does not easily lock
//! an account's owner out.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;
use std::time::Duration;

use parking_lot::Mutex;

use crate::subscriber_of;

/// Past this many, nobody new may try until some have lapsed.
const TRACKED_MAX: usize = 200_000;
const SWEEP_EVERY: Duration = Duration::from_secs(10);

/// A client, an account, or both.
type Subject = (Option<IpAddr>, Option<String>);

struct Limit {
    subject: Subject,
    burst: u32,
    interval: Duration,
}

#[derive(Default)]
pub struct Throttle(Mutex<State>);

#[derive(Default)]
struct State {
    /// When each subject's failures will all be forgiven.
    clean_at: HashMap<Subject, Duration>,
    swept_at: Duration,
    /// Clients that have signed in to an account. Others' failures do not keep them out of it.
    known: HashSet<Subject>,
}

impl Throttle {
    /// Counts the attempt as failed, so that many at once gain nothing, or gives how long to wait.
    pub fn begin(&self, client: IpAddr, account: &str, now: Duration) -> Result<(), Duration> {
        let (state, limits) = (&mut *self.0.lock(), limits(client, account));
        if now >= state.swept_at + SWEEP_EVERY {
            state.clean_at.retain(|_, clean_at| *clean_at > now);
            state.swept_at = now;
        }
        let is_known = state.known.contains(&limits[0].subject);
        let wait_for = |limit: &Limit| match state.clean_at.get(&limit.subject) {
            _ if is_known && limit.subject.0.is_none() => Duration::ZERO,
            Some(clean_at) => clean_at.saturating_sub(now + limit.interval * (limit.burst - 1)),
            None if state.clean_at.len() >= TRACKED_MAX => SWEEP_EVERY,
            None => Duration::ZERO,
        };
        if let Some(wait) = limits.iter().map(wait_for).max().filter(|wait| !wait.is_zero()) {
            return Err(wait);
        }
        for limit in limits {
            let clean_at = state.clean_at.entry(limit.subject).or_default();
            *clean_at = now.max(*clean_at) + limit.interval;
        }
        Ok(())
    }

    /// For a new password, of which no guess has been made.
    pub fn reset(&self, account: &str) {
        let mut state = self.0.lock();
        state.clean_at.retain(|(_, of), _| of.as_deref() != Some(account));
        state.known.retain(|(_, of)| of.as_deref() != Some(account));
    }

    pub fn forgive(&self, client: IpAddr, account: &str) {
        let (mut state, limits) = (self.0.lock(), limits(client, account));
        if state.known.len() < TRACKED_MAX {
            state.known.insert(limits[0].subject.clone());
        }
        for limit in limits {
            state.clean_at.entry(limit.subject).and_modify(|at| *at = at.saturating_sub(limit.interval));
        }
    }
}

fn limits(client: IpAddr, account: &str) -> [Limit; 3] {
    let client = subscriber_of(client);
    [
        Limit { subject: (Some(client), Some(account.into())), burst: 5, interval: Duration::from_secs(120) },
        Limit { subject: (None, Some(account.into())), burst: 50, interval: Duration::from_secs(30) },
        Limit { subject: (Some(client), None), burst: 50, interval: Duration::from_secs(10) },
    ]
}

#[cfg(test)]
mod tests {
    use std::net::Ipv6Addr;

    use super::*;

    const START: Duration = Duration::from_secs(1000);

    fn client(number: u8) -> IpAddr {
        [192, 0, 2, number].into()
    }

    #[test]
    fn one_guesser_is_slowed_and_the_owner_is_not() {
        let throttle = Throttle::default();
        assert_eq!((0..99).filter(|_| throttle.begin(client(1), "a", START).is_ok()).count(), 5);
        for _ in 0..99 {
            throttle.begin(client(2), "a", START).unwrap();
            throttle.forgive(client(2), "a");
        }
        let wait = throttle.begin(client(1), "a", START).unwrap_err();
        assert!(throttle.begin(client(1), "a", START + wait).is_ok());
        assert_eq!(throttle.begin(client(1), "a", START + wait), Err(wait));
    }

    #[test]
    fn many_clients_or_many_accounts_gain_little() {
        let throttle = Throttle::default();
        assert_eq!((0..200).filter(|&number| throttle.begin(client(number), "a", START).is_ok()).count(), 50);
        throttle.forgive(client(250), "a");
        throttle.begin(client(251), "a", START).unwrap();
        assert!(
            throttle.begin(client(252), "a", START).is_err()
                && throttle.begin(client(250), "a", START).is_ok()
        );
        let neighbour = |number| Ipv6Addr::new(0x2001, 0xdb8, 0, 0, number, 0, 0, 1).into();
        let tries = |number: &u16| throttle.begin(neighbour(*number), &number.to_string(), START).is_ok();
        assert_eq!((0..200).filter(tries).count(), 50);
    }
}
