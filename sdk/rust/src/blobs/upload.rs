//! Upload URLs, and the form that arrives once the node has stored its files.

use std::time::Duration;

use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;

use super::{Info, host};
use crate::error::check_call;
use crate::{Error, Result};

#[must_use = "there is no URL until `create` is called"]
pub struct UploadUrl(host::UploadRules);

/// As an extractor it answers 403 to a form that did not come through an upload URL. Its blobs exist
/// already, so delete those that you do not want.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Upload {
    /// Each with its input's name, in the form's order.
    pub files: Vec<(String, Info)>,
    pub fields: Vec<(String, String)>,
}

/// The `action` for one `multipart/form-data` form, which then arrives at `success_path` as an [`Upload`].
pub fn upload_url(success_path: impl Into<String>) -> UploadUrl {
    let success_path = success_path.into();
    UploadUrl(host::UploadRules {
        success_path,
        max_bytes_per_blob: None,
        max_bytes_total: None,
        lifetime: None,
    })
}

impl UploadUrl {
    /// A form with a larger file gets 413, and none of it is stored.
    pub fn max_bytes_per_blob(self, bytes: u64) -> Self {
        Self(host::UploadRules { max_bytes_per_blob: Some(bytes), ..self.0 })
    }

    /// By default 10 GiB.
    pub fn max_bytes_total(self, bytes: u64) -> Self {
        Self(host::UploadRules { max_bytes_total: Some(bytes), ..self.0 })
    }

    /// How soon the upload must begin: by default in ten minutes, and at most in a day.
    pub fn expiring(self, lifetime: Duration) -> Self {
        Self(host::UploadRules { lifetime: Some(crate::micros(lifetime)), ..self.0 })
    }

    /// A path. Making it stores nothing.
    pub fn create(self) -> Result<String> {
        check_call(self.0.success_path.len())?;
        Ok(host::upload_url(&self.0)?)
    }
}

impl Upload {
    /// The first of the input with this name.
    pub fn file(&self, name: &str) -> Option<&Info> {
        self.files.iter().find(|(known, _)| known == name).map(|(_, info)| info)
    }

    pub fn field(&self, name: &str) -> Option<&str> {
        self.fields.iter().find(|(known, _)| known == name).map(|(_, text)| &**text)
    }
}

impl<S: Sync> FromRequest<S> for Upload {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        // Otherwise anyone could post a form that names someone else's blob.
        if !request.headers().contains_key("x-appengine-blobupload") {
            return Err(Error::new(
                StatusCode::FORBIDDEN,
                "This address takes only forms that came through an upload URL.",
            ));
        }
        let media_type = request.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let boundary = multer::parse_boundary(media_type.unwrap_or_default())?;
        let mut parts = multer::Multipart::new(request.into_body().into_data_stream(), boundary);
        let (mut fields, mut names, mut keys) = (Vec::new(), Vec::new(), Vec::new());
        while let Some(part) = parts.next_field().await? {
            let name = part.name().unwrap_or_default().to_owned();
            match part.content_type().and_then(|media_type| media_type.get_param("blob-key")) {
                Some(key) => {
                    keys.push(key.to_string());
                    names.push(name);
                }
                None => fields.push((name, String::from_utf8_lossy(&part.bytes().await?).into())),
            }
        }
        let files =
            names.into_iter().zip(super::info_all(keys)?).filter_map(|(name, info)| Some((name, info?)));
        Ok(Self { files: files.collect(), fields })
    }
}
