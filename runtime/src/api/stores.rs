//! Messages about an app's memcache and blobs.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CacheKey {
    #[serde(default)]
    pub namespace: String,
    pub key: String,
}

#[derive(Serialize)]
pub struct CacheItem {
    /// `None` unless it is UTF-8.
    pub text: Option<String>,
    pub base64: String,
    pub size_bytes: usize,
    pub flags: u32,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CacheText {
    pub text: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BlobQuery {
    /// The key of the last blob of the page before.
    pub after: Option<String>,
    pub limit: Option<u32>,
}

#[derive(Serialize)]
pub struct BlobSummary {
    pub key: String,
    pub filename: Option<String>,
    pub content_type: String,
    pub size_bytes: u64,
    pub created: Timestamp,
    pub md5: String,
}
