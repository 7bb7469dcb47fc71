//! Reminders by mail, and updates that come back the same way.

use axum::extract::Path;
use axum::response::Redirect;
use gale::Result;
use gale::datastore::Entity;
use gale::mail::{Bounce, Inbound, Message};

use crate::members::Member;
use crate::updates;
use crate::week::Week;

const REMINDER: &str =
    "What did you do this week, and what is next? Reply to this message, and your reply is your update.";

pub async fn remind() -> Result<Redirect> {
    let (week, mut count) = (Week::now(), 0);
    let posted = updates::of_week(week)?;
    for (key, member) in Member::query().fetch()?.items {
        if posted.iter().all(|update| update.author != key) {
            Message::new(format!("Your update for the week of {}", week.title()))
                .from(("Standup", format!("standup@{}", gale::mail::domain())))
                .to((&member.name, &member.email))
                .reply_to(("Standup", member.inbox()))
                .header("Auto-Submitted", "auto-generated")
                .text(REMINDER)
                .send()?;
            count += 1;
        }
    }
    Ok(Redirect::to(&format!("/?reminded={count}")))
}

pub async fn receive(Path(address): Path<String>, mail: Inbound) -> Result<()> {
    match Member::with_inbox(&address)? {
        // An out-of-office reply is no update.
        Some(member) if !mail.is_automatic => updates::publish(&member, &without_quotation(&mail.text)).await,
        _ => Ok(()),
    }
}

pub async fn bounce(bounce: Bounce) {
    log::warn!("a message did not arrive: {}", bounce.cause);
}

/// Leaves out a signature, and the reminder that a reply quotes, with the line that introduces it.
fn without_quotation(text: &str) -> String {
    let is_end = |line: &str| {
        line == "-- " || ["-----Original", "________", "From: "].iter().any(|start| line.starts_with(start))
    };
    let mut lines: Vec<_> = text.lines().take_while(|line| !is_end(line)).collect();
    let is_quoted = |line: &&str| line.starts_with('>');
    let own =
        lines.iter().rposition(|line| !is_quoted(line) && !line.trim().is_empty()).map_or(0, |last| last + 1);
    let has_quotation = lines[own..].iter().any(is_quoted);
    lines.truncate(own);
    if has_quotation && lines.last().is_some_and(|line| line.trim_end().ends_with(':')) {
        lines.truncate(lines.iter().rposition(|line| line.trim().is_empty()).unwrap_or(own - 1));
    }
    lines.join("\n")
}
