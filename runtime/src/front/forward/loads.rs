//! How many of a version's requests each other node has, as far as this one knows.

use std::collections::HashMap;
use std::time::Duration;

use gale_network::Address;
use parking_lot::Mutex;
use tokio::time::Instant;

/// A node that was busy gets no request, and so no chance to say that it has stopped being so.
const NEWS_LASTS: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct RemoteLoads(Mutex<HashMap<Address, Known>>);

#[derive(Default)]
struct Known {
    from_here: u32,
    /// By its last answer.
    from_elsewhere: Option<(u32, Instant)>,
}

/// A request that this node has sent.
pub struct UnderWay<'a>(&'a RemoteLoads, Address);

impl RemoteLoads {
    pub fn at(&self, node: Address) -> u32 {
        self.0.lock().get(&node).map_or(0, |known| {
            let recent = known.from_elsewhere.filter(|(_, heard)| heard.elapsed() < NEWS_LASTS);
            known.from_here + recent.map_or(0, |(requests, _)| requests)
        })
    }

    pub fn begin(&self, node: Address) -> UnderWay<'_> {
        self.0.lock().entry(node).or_default().from_here += 1;
        UnderWay(self, node)
    }
}

impl UnderWay<'_> {
    pub fn hear(&self, other_requests: u32) {
        self.change(|known| {
            known.from_elsewhere = Some((other_requests.saturating_sub(known.from_here - 1), Instant::now()))
        });
    }

    fn change(&self, change: impl FnOnce(&mut Known)) {
        self.0.0.lock().entry(self.1).and_modify(change);
    }
}

impl Drop for UnderWay<'_> {
    fn drop(&mut self) {
        self.change(|known| known.from_here -= 1);
    }
}
