//! Stores the files of a form that is posted to an upload URL, and hands the rest to the app.

use std::time::Duration;

use gale_manifest::Route;
use gale_sandbox::Body;
use gale_services::blobs::{Blobs, Description, Staged, Ticket, UNKNOWN_TYPE};
use gale_services::users::User;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, EXPECT};
use http::request::Parts;
use http::{Method, Response, StatusCode, Uri};
use http_body::Body as _;
use http_body_util::{BodyExt, Full};
use multer::Field;
use percent_encoding::percent_decode_str;
use tokio::time::{Instant, timeout};

use super::form::{Feeder, Forwarded};
use super::problem;
use crate::front::routing::Admission;
use crate::front::{Client, FrontEnd, IncomingBody, Problem, Visit};

const FILES_MAX: usize = 500;
/// Of the form as the app gets it.
const FORM_BYTES_MAX: usize = 2 << 20;
/// A client that is still sending would see a reset connection in place of a refusal.
const IGNORE_BODY_FOR: Duration = Duration::from_secs(5);

struct Upload {
    blobs: Blobs,
    ticket: Ticket,
    form: Forwarded,
    files: Vec<Staged>,
    total_bytes: u64,
}

impl FrontEnd {
    pub(in crate::front) async fn receive_upload(
        &self,
        visit: &Visit<'_>,
        token: &str,
        mut head: Box<Parts>,
        mut body: IncomingBody,
    ) -> Result<Response<Body>, Problem> {
        let mut is_sending = head.headers.remove(EXPECT).is_none();
        let size_bytes = body.size_hint().lower();
        let receive = async {
            let (mut upload, boundary) = Upload::begin(visit, token, &head, size_bytes).await?;
            head.uri = success_uri(&head.uri, &upload.ticket).ok_or(Problem::NotFound)?;
            // `dispatch.yaml` may give that path to another service.
            let version = self.find_version(visit.client, &mut head, &mut None)?;
            let loaded = version.load(&self.platform).await.map_err(|error| visit.unavailable(&error))?;
            // Before the files, so that nothing is stored for someone whom the handler keeps out.
            let path = percent_decode_str(head.uri.path()).decode_utf8_lossy();
            let user = match self
                .admit(&Visit { version: &version, loaded: &loaded, ..*visit }, &path, &head)
                .await?
            {
                Admission::To(Route::App { .. }, user) => user,
                Admission::To(Route::Static { .. }, _) => return Err(Problem::StaticMethod),
                Admission::Redirected(response) => return Ok(Err(response)),
            };
            is_sending = true;
            upload.read(visit, &mut body, boundary).await.map(|()| Ok((upload, user, version, loaded)))
        };
        let received = timeout(self.platform.config.request_timeout, receive).await;
        if is_sending {
            let _ = timeout(IGNORE_BODY_FOR, async { while let Some(Ok(_)) = body.frame().await {} }).await;
        }
        let (upload, user, version, loaded) = match received.map_err(|_| Problem::BodyIncomplete)?? {
            Ok(received) => received,
            Err(redirect) => return Ok(*redirect),
        };

        // The app must hear of the blobs, even if the client leaves now.
        let front_end = self.itself.upgrade().expect("it is serving this request");
        let (id, mut client) = (visit.id, Client::clone(visit.client));
        client.has_uploaded = true;
        let hand_over = async move {
            let visit =
                Visit { id, began: Instant::now(), client: &client, version: &version, loaded: &loaded };
            front_end.hand_over(&visit, upload, head, user).await
        };
        tokio::spawn(hand_over).await.map_err(|error| visit.unavailable(&error.into()))?
    }

    async fn hand_over(
        &self,
        visit: &Visit<'_>,
        Upload { blobs, ticket, form, files, .. }: Upload,
        mut head: Box<Parts>,
        user: Option<Box<User>>,
    ) -> Result<Response<Body>, Problem> {
        let keys = files.iter().map(|file| file.info().key.clone()).collect();
        let (media_type, form) = form.finish();
        head.headers.insert(CONTENT_TYPE, media_type);
        head.headers.insert(CONTENT_LENGTH, form.len().into());
        let body = IncomingBody::Internal(Full::new(form).map_err(|never| match never {}).boxed_unsync());
        let response = match blobs.commit(files, Some(&ticket)).await {
            Ok(_) => self.run_app(visit, head, body, user).await,
            Err(error) => Err(problem(visit, error)),
        };
        if response
            .as_ref()
            .is_err_and(|problem| problem.is_before_app() || matches!(problem, Problem::BodyTooLarge { .. }))
            && let Err(error) = blobs.delete(keys).await
        {
            tracing::warn!("cannot delete an upload that {} never saw: {error}", visit.version.app.id);
        }
        response
    }
}

impl Upload {
    /// Also gives the form's boundary.
    async fn begin(
        visit: &Visit<'_>,
        token: &str,
        head: &Parts,
        size_bytes: u64,
    ) -> Result<(Self, String), Problem> {
        let media_type = head.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let boundary = media_type.and_then(|text| multer::parse_boundary(text).ok());
        let boundary = boundary.filter(|_| head.method == Method::POST).ok_or_else(|| {
            Problem::bad_request(
                "This address takes a form with method=\"post\" and enctype=\"multipart/form-data\".",
            )
        })?;
        let blobs = visit.version.app.work.blobs.open();
        let ticket = blobs.ticket(token).await.map_err(|error| problem(visit, error))?;
        if size_bytes.saturating_sub(2 * FORM_BYTES_MAX as u64) > ticket.total_bytes_max {
            return Err(too_large("The files together", ticket.total_bytes_max));
        }
        Ok((Self { blobs, ticket, form: Forwarded::new(), files: Vec::new(), total_bytes: 0 }, boundary))
    }

    async fn read(
        &mut self,
        visit: &Visit<'_>,
        body: &mut IncomingBody,
        boundary: String,
    ) -> Result<(), Problem> {
        let (mut feeder, mut parts) = Feeder::new(body, boundary);
        while let Some(mut part) = feeder.feed(parts.next_field()).await? {
            if part.file_name().is_some() {
                self.store(visit, &mut feeder, &mut part).await?;
            } else {
                self.form.begin_text(part.name().unwrap_or_default());
                while let Some(piece) = feeder.feed(part.chunk()).await? {
                    self.form.push(&piece);
                    self.check_form()?;
                }
            }
            self.check_form()?;
        }
        Ok(())
    }

    async fn store(
        &mut self,
        visit: &Visit<'_>,
        feeder: &mut Feeder<'_>,
        part: &mut Field<'_>,
    ) -> Result<(), Problem> {
        if self.files.len() == FILES_MAX {
            return Err(Problem::Refused(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("A form may have {FILES_MAX} files."),
            ));
        }
        let refused = |error| problem(visit, error);
        let mut writer = self.blobs.create(describe(part)).map_err(refused)?;
        while let Some(piece) = feeder.feed(part.chunk()).await? {
            self.total_bytes += piece.len() as u64;
            if writer.size_bytes() + piece.len() as u64 > self.ticket.blob_bytes_max {
                return Err(too_large("A file", self.ticket.blob_bytes_max));
            } else if self.total_bytes > self.ticket.total_bytes_max {
                return Err(too_large("The files together", self.ticket.total_bytes_max));
            }
            writer.write(&piece).await.map_err(refused)?;
        }
        let name = part.name().unwrap_or_default();
        // That is how a browser sends an input in which no file was chosen.
        if part.file_name() == Some("") && writer.size_bytes() == 0 {
            self.form.begin_text(name);
            return Ok(());
        }
        let file = writer.close().await.map_err(refused)?;
        self.form.add_blob(name, file.info());
        self.files.push(file);
        Ok(())
    }

    fn check_form(&self) -> Result<(), Problem> {
        match self.form.size_bytes() > FORM_BYTES_MAX {
            true => Err(too_large("The form's other fields", FORM_BYTES_MAX as u64)),
            false => Ok(()),
        }
    }
}

fn describe(part: &Field) -> Description {
    let claimed = part.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    // Some clients send the file's whole path, and browsers escape a quotation mark.
    let filename =
        part.file_name().and_then(|path| path.rsplit(['/', '\\']).next()).filter(|name| !name.is_empty());
    Description {
        content_type: claimed
            .filter(|claimed| Description::is_media_type(claimed))
            .unwrap_or(UNKNOWN_TYPE)
            .into(),
        filename: filename.map(|name| name.replace("%22", "\"")),
        is_uploaded: true,
    }
}

fn success_uri(posted_to: &Uri, ticket: &Ticket) -> Option<Uri> {
    let mut parts = posted_to.clone().into_parts();
    parts.path_and_query = Some(ticket.success_path.parse().ok()?);
    Uri::from_parts(parts).ok()
}

fn too_large(what: &str, bytes_max: u64) -> Problem {
    Problem::Refused(StatusCode::PAYLOAD_TOO_LARGE, format!("{what} may have at most {bytes_max} bytes."))
}
