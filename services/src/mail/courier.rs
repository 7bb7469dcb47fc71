//! Takes each stored message to the relay or to its app, until every recipient's fate is known.
//!
//! A message that waits is one small task. A fate is stored after the attempt, so a crash between
//! the two delivers the message again.

use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use gale_machine::Micros;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{Request, StatusCode};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::record::{Fate, Kind, MessageId, Record};
use super::{Post, bounce};
use crate::Result;
use crate::local_apps::{Caller, status_at_end};
use crate::logs::Level;

pub(super) const GIVE_UP_AFTER: Duration = Duration::from_secs(3 * 24 * 3600);
const PAUSE_MIN: Duration = Duration::from_secs(1);
const PAUSE_MAX: Duration = Duration::from_secs(15 * 60);
const PATH_SEGMENT: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'@').remove(b'.').remove(b'-').remove(b'_').remove(b'+');

impl Post {
    pub(super) fn dispatch_if_due(self: &Arc<Self>, record: &Record) {
        if self.shared.is_due(record) {
            self.dispatch(record.id, record.lane());
        }
    }

    pub(super) fn dispatch(self: &Arc<Self>, id: MessageId, lane: usize) {
        let post = self.clone();
        let deliver = async move {
            for pause in pauses().take_while(|_| post.home.is_held()) {
                match Box::pin(post.attempt(id, lane)).await {
                    Ok(true) => return,
                    Ok(false) => (),
                    Err(error) => tracing::warn!("cannot work on the message {id}: {error}"),
                }
                tokio::time::sleep(pause).await;
            }
        };
        tokio::spawn(self.closed.clone().run_until_cancelled_owned(deliver));
    }

    /// Gives true if this office has no more to do for the message.
    async fn attempt(self: &Arc<Self>, id: MessageId, lane: usize) -> Result<bool> {
        let _turn = self.turns[lane].acquire().await;
        let store = &self.shared.store;
        let Some(mut record) = store.record(self.owner, id).await?.filter(Record::is_waiting) else {
            return Ok(true);
        };
        // It keeps its turn, so that the app's other messages need not ask too.
        while self.home.is_held()
            && self.shared.local_apps.get().is_some_and(|apps| apps.is_mail_paused(&record.app))
        {
            tokio::time::sleep(PAUSE_MIN).await;
        }
        let _connection =
            if record.kind == Kind::Outbound { Some(self.shared.connections.acquire().await) } else { None };
        let _under_way = self.shared.attempts.read().await;
        if self.closed.is_cancelled() || !self.home.is_held() {
            return Ok(true);
        }
        self.home.confirm().await?;
        let waiting: Vec<_> =
            record.recipients.iter().filter(|each| each.is_waiting()).map(|each| &*each.address).collect();
        let (mut fates, mut message) = (Vec::new(), Vec::new());
        if let (Kind::Outbound, Some(relay)) = (record.kind, &self.shared.relay) {
            message = store.message(&record).await?;
            fates = relay.send(&record.from, &waiting, &message).await;
        } else {
            for address in waiting {
                fates.push(self.call_app(&record, address).await);
            }
        }
        let refusals = self.settle(&mut record, fates);
        let has_bounced = record.kind == Kind::Outbound && !refusals.is_empty();
        let bounce = has_bounced.then(|| bounce::form(&record, &message, &refusals));
        let (record, bounce) = (&record, &bounce);
        // Were this to give up, the next attempt would send again what has been accepted.
        for pause in pauses() {
            match self
                .shared
                .at_office(|office| async move { office.settle(record.clone(), bounce.clone()).await })
                .await
            {
                Ok(()) => break,
                Err(error) => tracing::warn!("cannot record what became of the message {id}: {error}"),
            }
            tokio::time::sleep(pause).await;
        }
        Ok(!record.is_waiting())
    }

    /// The message is streamed, so an app that is slow to take it holds little of the node's memory.
    async fn call_app(&self, record: &Record, address: &str) -> Fate {
        let apps = self.shared.local_apps.get();
        let Some((url, apps)) =
            apps.and_then(|apps| Some((apps.url_of(&record.app, self.owner, None)?, apps)))
        else {
            return Fate::Deferred("the app is not serving".into());
        };
        let (path, media_type) = match record.kind {
            Kind::Bounce => ("/_ah/bounce".into(), "application/x-www-form-urlencoded"),
            _ => (format!("/_ah/mail/{}", utf8_percent_encode(address, PATH_SEGMENT)), "message/rfc822"),
        };
        let request = Request::post(url + &path)
            .header(CONTENT_TYPE, media_type)
            .header(CONTENT_LENGTH, record.size_bytes);
        let body =
            StreamBody::new(self.shared.store.pieces(record).map_ok(Frame::data).err_into()).boxed_unsync();
        let response = apps.call(request.body(body).expect("the path is encoded"), Caller::Mail).await;
        let Some(status) = status_at_end(response).await else {
            return Fate::Deferred(format!("{path} did not finish its answer"));
        };
        let cause = format!("{path} answered {status}");
        match status {
            _ if status.is_success() => Fate::Accepted,
            StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS => Fate::Deferred(cause),
            _ if status.is_server_error() => Fate::Deferred(cause),
            _ => Fate::Refused(cause),
        }
    }

    /// Gives the recipients who have just been refused, each with the cause.
    fn settle(&self, record: &mut Record, fates: Vec<Fate>) -> Vec<(String, String)> {
        let is_late = self.shared.store.now() - record.created >= GIVE_UP_AFTER.as_micros() as Micros;
        let (id, mut refusals, mut news) = (record.id, Vec::new(), None);
        for (recipient, fate) in record.recipients.iter_mut().filter(|each| each.is_waiting()).zip(fates) {
            let fate = match fate {
                Fate::Deferred(cause) if is_late => {
                    Fate::Refused(format!("gave up after three days: {cause}"))
                }
                fate => fate,
            };
            match &fate {
                Fate::Refused(cause) => refusals.push((recipient.address.clone(), cause.clone())),
                Fate::Deferred(cause) if fate != recipient.fate => news = Some(cause.clone()),
                _ => (),
            }
            recipient.fate = fate;
        }
        record.attempts += 1;
        if let Some(cause) = news {
            self.shared.log(self.owner, Level::Warning, &format!("mail {id} will be tried again: {cause}"));
        }
        for (address, cause) in &refusals {
            self.shared.log(
                self.owner,
                Level::Warning,
                &format!("mail {id} to {address} has failed: {cause}"),
            );
        }
        refusals
    }
}

fn pauses() -> impl Iterator<Item = Duration> {
    std::iter::successors(Some(PAUSE_MIN), |pause| Some((*pause * 2).min(PAUSE_MAX)))
}
