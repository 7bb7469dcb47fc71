//! Resizes, crops and converts images. It reads JPEG, PNG, WebP, GIF, BMP, TIFF and ICO, and first
//! turns a photo upright, as its EXIF says.
//!
//! ```no_run
//! use gale::images::Image;
//!
//! # fn avatar(upload: Vec<u8>) -> gale::Result<Vec<u8>> {
//! Image::new(upload).fill(128, 128).to_webp(85)
//! # }
//! ```

use axum::http::StatusCode;

use crate::error::check_call;
use crate::platform::images::{self as host, Output, Point, Size, Step};
use crate::{Error, ErrorKind, Result};

/// A file, and what is to be done to it. Nothing is done until a result is asked for.
#[derive(Clone)]
pub struct Image(host::Picture);

/// Images laid over one another.
#[derive(Clone)]
pub struct Canvas(host::Canvas);

/// An image on a canvas: by default opaque, at the top left.
#[derive(Clone)]
pub struct Layer(host::Layer);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Anchor {
    TopLeft,
    Top,
    TopRight,
    Left,
    Center,
    Right,
    BottomLeft,
    Bottom,
    BottomRight,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Description {
    pub width: u32,
    pub height: u32,
    /// Such as `image/png`.
    pub media_type: String,
}

/// For each of the 256 values, how many pixels have it. Fully transparent pixels are left out.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Histogram {
    pub red: Vec<u32>,
    pub green: Vec<u32>,
    pub blue: Vec<u32>,
}

/// Reads only the header, so the pixels may still be damaged.
pub fn describe(file: &[u8]) -> Result<Description> {
    let host::Description { size, media_type } = call(file.len(), || host::describe(file))?;
    Ok(Description { width: size.width, height: size.height, media_type })
}

impl Image {
    pub fn new(file: impl Into<Vec<u8>>) -> Self {
        Self(host::Picture { file: file.into(), steps: Vec::new() })
    }

    /// Scales it, up or down, to fit inside the box, and keeps its shape. A side of zero is free.
    pub fn resize(self, width: u32, height: u32) -> Self {
        self.then(Step::Resize(Size { width, height }))
    }

    /// Scales it to cover the box, and keeps the middle.
    pub fn fill(self, width: u32, height: u32) -> Self {
        self.fill_at(width, height, 0.5, 0.5)
    }

    /// `x` and `y` go from 0, which keeps the left or the top, to 1.
    pub fn fill_at(self, width: u32, height: u32, x: f64, y: f64) -> Self {
        self.then(Step::Fill((Size { width, height }, Point { x, y })))
    }

    pub fn stretch(self, width: u32, height: u32) -> Self {
        self.then(Step::Stretch(Size { width, height }))
    }

    /// The edges are fractions of the width and the height, from 0 to 1.
    pub fn crop(self, left: f64, top: f64, right: f64, bottom: f64) -> Self {
        self.then(Step::Crop((Point { x: left, y: top }, Point { x: right, y: bottom })))
    }

    /// Clockwise, by a multiple of 90.
    pub fn rotate(self, degrees: i32) -> Self {
        self.then(Step::Rotate(degrees))
    }

    pub fn flip_horizontally(self) -> Self {
        self.then(Step::FlipHorizontally)
    }

    pub fn flip_vertically(self) -> Self {
        self.then(Step::FlipVertically)
    }

    /// Stretches its levels to run from black to white.
    pub fn auto_contrast(self) -> Self {
        self.then(Step::AutoContrast)
    }

    pub fn to_png(&self) -> Result<Vec<u8>> {
        self.encode(Output::Png)
    }

    /// `quality` is from 1 to 100. What was transparent is white.
    pub fn to_jpeg(&self, quality: u8) -> Result<Vec<u8>> {
        self.encode(Output::Jpeg(quality))
    }

    /// `quality` is from 1 to 100.
    pub fn to_webp(&self, quality: u8) -> Result<Vec<u8>> {
        self.encode(Output::Webp(quality))
    }

    pub fn histogram(&self) -> Result<Histogram> {
        let host::Counts { red, green, blue } = call(self.0.file.len(), || host::histogram(&self.0))?;
        Ok(Histogram { red, green, blue })
    }

    fn then(mut self, step: Step) -> Self {
        self.0.steps.push(step);
        self
    }

    fn encode(&self, output: Output) -> Result<Vec<u8>> {
        call(self.0.file.len(), || host::transform(&self.0, output))
    }
}

impl Canvas {
    /// It starts transparent.
    pub fn new(width: u32, height: u32) -> Self {
        Self(host::Canvas { size: Size { width, height }, background: 0, layers: Vec::new() })
    }

    /// As `0xRRGGBBAA`.
    pub fn background(self, rgba: u32) -> Self {
        Self(host::Canvas { background: rgba, ..self.0 })
    }

    /// Takes an [`Image`] or a [`Layer`], and lays it over the earlier ones.
    pub fn layer(mut self, layer: impl Into<Layer>) -> Self {
        self.0.layers.push(layer.into().0);
        self
    }

    pub fn to_png(&self) -> Result<Vec<u8>> {
        self.encode(Output::Png)
    }

    pub fn to_jpeg(&self, quality: u8) -> Result<Vec<u8>> {
        self.encode(Output::Jpeg(quality))
    }

    pub fn to_webp(&self, quality: u8) -> Result<Vec<u8>> {
        self.encode(Output::Webp(quality))
    }

    fn encode(&self, output: Output) -> Result<Vec<u8>> {
        call(self.0.layers.iter().map(|layer| layer.picture.file.len()).sum(), || {
            host::composite(&self.0, output)
        })
    }
}

impl Layer {
    pub fn new(image: Image) -> Self {
        Self(host::Layer { picture: image.0, anchor: host::Anchor::TopLeft, x: 0, y: 0, opacity: 1.0 })
    }

    /// This point of the image meets the same point of the canvas.
    pub fn anchor(self, anchor: Anchor) -> Self {
        use host::Anchor::*;
        let anchor =
            [TopLeft, Top, TopRight, Left, Center, Right, BottomLeft, Bottom, BottomRight][anchor as usize];
        Self(host::Layer { anchor, ..self.0 })
    }

    /// In pixels from its anchor, to the right and down.
    pub fn offset(self, x: i32, y: i32) -> Self {
        Self(host::Layer { x, y, ..self.0 })
    }

    /// From 0 to 1.
    pub fn opacity(self, opacity: f32) -> Self {
        Self(host::Layer { opacity, ..self.0 })
    }
}

impl From<Image> for Layer {
    fn from(image: Image) -> Self {
        Self::new(image)
    }
}

/// An image that is too large is most likely a visitor's upload, so they are told.
fn call<T>(size_bytes: usize, call: impl FnOnce() -> Result<T, host::Error>) -> Result<T> {
    check_call(size_bytes).and_then(|()| Ok(call()?)).map_err(|error: Error| match error.kind() {
        ErrorKind::TooLarge => error.with_status(StatusCode::PAYLOAD_TOO_LARGE),
        _ => error,
    })
}
