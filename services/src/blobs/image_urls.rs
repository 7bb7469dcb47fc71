//! Public URLs that show a blob as an image, at any size. What they send is always encoded afresh,
//! so it is an image whatever else the upload held, and has no EXIF.

use std::sync::Arc;

use bytes::Bytes;
use gale_entities::{Key, Mutation, OwnerId};
use quick_cache::{OptionsBuilder, Weighter};
use serde::{Deserialize, Serialize};

use super::{BLOB, Blobs, Record, absent, is_key, new_key};
use crate::images::{self, Output, Picture, Transform};
use crate::records::only_at;
use crate::{Code, Result};

pub const IMAGE_PATH: &str = "/_ah/img/";
pub(super) const RESIZED_AT_ONCE: usize = 2;
const SIDE_DEFAULT: u32 = 512;
const SIDE_MAX: u32 = 3200;
const QUALITY: u8 = 85;
const CACHE_BYTES: u64 = 64 << 20;
const CACHE_ITEMS_EXPECTED: usize = 1024;
const CACHE_ENTRY_BYTES: u64 = 256;

pub(super) type Cache = quick_cache::sync::Cache<(OwnerId, String, Size), Arc<Result<Bytes>>, BySize>;

#[derive(Clone)]
pub(super) struct BySize;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Size {
    side: u32,
    is_cropped: bool,
}

#[derive(Serialize, Deserialize)]
struct Shown {
    blob: String,
    width: u32,
    height: u32,
    media_type: String,
}

/// What an image URL stands for.
pub struct Thumbnail {
    pub media_type: &'static str,
    output: Output,
    blob: String,
    size: Size,
}

impl Weighter<(OwnerId, String, Size), Arc<Result<Bytes>>> for BySize {
    fn weight(&self, _: &(OwnerId, String, Size), file: &Arc<Result<Bytes>>) -> u64 {
        CACHE_ENTRY_BYTES + (**file).as_ref().map_or(0, Bytes::len) as u64
    }
}

pub(super) fn new_cache() -> Cache {
    // An image must fit in its shard.
    let mut options = OptionsBuilder::new();
    let options =
        options.shards(1).estimated_items_capacity(CACHE_ITEMS_EXPECTED).weight_capacity(CACHE_BYTES).build();
    Cache::with_options(
        options.expect("it has both capacities"),
        BySize,
        Default::default(),
        Default::default(),
    )
}

pub(super) fn key(token: &str) -> Key {
    Key::root("ImageUrl", token)
}

impl Blobs {
    /// A path. A blob has one until it is revoked, and it does not give away the blob's key.
    pub async fn image_url(&self, blob: &str) -> Result<String> {
        loop {
            let (mut record, version) = self.record(blob).await?.ok_or_else(|| absent(blob))?;
            if let Some(token) = record.image_token {
                return Ok(format!("{IMAGE_PATH}{token}"));
            }
            let images::Info { width, height, media_type } = {
                let _turn = self.app.resizing.acquire().await;
                self.app.images.info(self.read_image(blob).await?).await?
            };
            let token = record.image_token.insert(new_key(0));
            let shown = self.records.put(key(token), &Shown { blob: blob.into(), width, height, media_type });
            self.replace(&record, version, shown).await?;
        }
    }

    pub async fn revoke_image_url(&self, blob: &str) -> Result<()> {
        while let Some((mut record, version)) = self.record(blob).await?
            && let Some(token) = record.image_token.take()
        {
            self.replace(&record, version, Mutation::delete(key(&token))).await?;
        }
        Ok(())
    }

    /// `name` is what follows [`IMAGE_PATH`].
    pub async fn thumbnail(&self, name: &str) -> Result<Thumbnail> {
        let (token, options) =
            name.split_once('=').map_or((name, None), |(token, options)| (token, Some(options)));
        let shown = if is_key(token) { self.records.get::<Shown>(key(token)).await? } else { None };
        let Shown { blob, width, height, media_type } =
            shown.ok_or_else(|| Code::NotFound.because("There is no such image."))?;
        let mut size = options
            .map_or(Some(Size { side: SIDE_DEFAULT, is_cropped: false }), Size::parse)
            .ok_or_else(|| {
                Code::Invalid.because(format!(
                    "An image's address may end in =s200, or =s200-c to crop, up to {SIDE_MAX}."
                ))
            })?;
        // It is never enlarged.
        let own_side = if size.is_cropped { width.min(height) } else { width.max(height) };
        size.side = if size.side == 0 { SIDE_MAX } else { size.side }.min(own_side);
        let (media_type, output) = match &*media_type {
            "image/jpeg" => ("image/jpeg", Output::Jpeg(QUALITY)),
            "image/webp" => ("image/webp", Output::Webp(QUALITY)),
            _ => ("image/png", Output::Png),
        };
        Ok(Thumbnail { media_type, output, blob, size })
    }

    /// Requests that miss the cache together share the work.
    pub async fn render(&self, thumbnail: &Thumbnail) -> Result<Bytes> {
        let Thumbnail { blob, size: size @ Size { side, is_cropped }, output, .. } = thumbnail;
        let resize = async {
            let _turn = self.app.resizing.acquire().await;
            let step = if *is_cropped {
                Transform::Fill(*side, *side, 0.5, 0.5)
            } else {
                Transform::Resize(*side, *side)
            };
            let picture = Picture { file: self.read_image(blob).await?, transforms: vec![step] };
            match self.app.images.transform(picture, *output).await {
                Err(error) if !matches!(error.code, Code::BadImage | Code::TooLarge) => Err(error),
                // A damaged image stays so, and is not decoded again for each visitor.
                lasting => Ok(Arc::new(lasting)),
            }
        };
        let cached_as = (self.app.context.owner, blob.clone(), *size);
        (*self.app.shared.thumbnails.get_or_insert_async(&cached_as, resize).await?).clone()
    }

    async fn read_image(&self, key: &str) -> Result<Bytes> {
        let blob = self.open(key).await?;
        images::check_size(blob.info.size_bytes as usize)?;
        blob.read(0..blob.info.size_bytes).await
    }

    /// Writes nothing if the record is no longer at `version`.
    async fn replace(&self, record: &Record, version: i64, beside: Mutation) -> Result<()> {
        let replacement = only_at(version, self.records.put(Key::root(BLOB, &*record.info.key), record));
        match self.records.commit(vec![replacement, beside]).await {
            Err(gale_entities::Error::Conflict(_)) => Ok(()),
            outcome => Ok(outcome?),
        }
    }
}

impl Size {
    fn parse(options: &str) -> Option<Self> {
        let digits = options.strip_prefix('s')?;
        let (digits, is_cropped) = digits.strip_suffix("-c").map_or((digits, false), |digits| (digits, true));
        Some(Self { side: digits.parse().ok().filter(|side| *side <= SIDE_MAX)?, is_cropped })
    }
}
