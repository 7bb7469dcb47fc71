//! The Monday digest. Cron adds one task for each person, so one who cannot be mailed holds up nobody.

use std::fmt::Write;
use std::time::Duration;

use gale::cron::Cron;
use gale::datastore::{self, Entity, Key};
use gale::mail::Message;
use gale::tasks::{self, Task};
use gale::{Result, Timestamp};
use serde::{Deserialize, Serialize};

use crate::members::Member;
use crate::updates;
use crate::week::Week;

const SEVEN_DAYS: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Serialize, Deserialize)]
pub struct Digest {
    member: Key<Member>,
    until: Timestamp,
}

impl Task for Digest {
    const KIND: &str = "digest";
    const QUEUE: &str = "mail";
}

pub async fn begin(_: Cron) -> Result<()> {
    let until = Timestamp::now();
    for found in Member::query().iter() {
        let (key, member) = found?;
        // If this job is run again, the name keeps anyone from getting two digests in one day.
        let name = format!("digest-{}-{}", until.format("%F"), member.id);
        tasks::add_all([tasks::new(&Digest { member: key, until }).name(name)])?;
    }
    Ok(())
}

pub async fn send(Digest { member, until }: Digest) -> Result<()> {
    let Some(member) = datastore::get(&member)? else { return Ok(()) };
    let week = Week::around(until);
    let mut updates = updates::of_week(week)?;
    updates.extend(updates::of_week(week.moved_by(-1))?);
    updates.retain(|update| until.duration_since(update.at).is_some_and(|age| age < SEVEN_DAYS));
    let authors = datastore::get_all(updates.iter().map(|update| &update.author))?;
    let mut text = String::new();
    for (update, author) in updates.iter().zip(authors) {
        let name = author.map(|author| author.name).unwrap_or_default();
        writeln!(text, "{name}, on {}:\n{}\n", update.at.format("%A"), update.text)?;
    }
    Message::new(format!("The team's updates, up to {}", until.format("%-d %B")))
        .from(("Standup", format!("standup@{}", gale::mail::domain())))
        .to((&member.name, &member.email))
        .header("Auto-Submitted", "auto-generated")
        .text(if text.is_empty() { "Nobody has posted in the last seven days." } else { &text })
        .send()?;
    Ok(())
}
