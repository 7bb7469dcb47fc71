//! What an app's mail adds up to, and the limits on it.

use gale_machine::Micros;

use super::record::{MessageId, Record};
use super::store::QuotaUse;
use crate::usage::day_of;
use crate::{Code, Result};

/// In each direction, of messages that are waiting, kept or failed.
pub const STORED_BYTES_MAX: u64 = 2 << 30;

#[derive(Default)]
pub struct Ledger {
    last_id: u64,
    /// By lane.
    stored_bytes: [u64; 2],
}

impl Ledger {
    pub fn next_id(&mut self, now: Micros) -> MessageId {
        self.last_id = (self.last_id + 1).max(now as u64);
        MessageId(self.last_id)
    }

    pub fn has_room_for(&self, record: &Record) -> bool {
        self.stored_bytes[record.lane()] + record.weight_bytes() <= STORED_BYTES_MAX
    }

    pub fn count(&mut self, record: &Record) {
        self.last_id = self.last_id.max(record.id.0);
        self.stored_bytes[record.lane()] += record.weight_bytes();
    }

    pub fn release(&mut self, lane: usize, bytes: u64) {
        self.stored_bytes[lane] = self.stored_bytes[lane].saturating_sub(bytes);
    }
}

impl QuotaUse {
    pub fn on_day_of(self, time: Micros) -> u64 {
        if self.day == day_of(time) { self.recipients } else { 0 }
    }
}

/// Gives what the app has used once the message is sent.
pub fn spend_quota(used: QuotaUse, record: &Record, daily_quota: u64) -> Result<QuotaUse> {
    let recipients = record.recipients.len() as u64 + used.on_day_of(record.created);
    if recipients > daily_quota {
        return Err(Code::OverQuota.because(format!(
            "the app may mail {daily_quota} recipients a day, from midnight UTC; `gale quotas` shows its use"
        )));
    }
    Ok(QuotaUse { day: day_of(record.created), recipients })
}
