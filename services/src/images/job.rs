//! What an app can ask of images, and the limits on it. The node and its child exchange these in
//! postcard, and are always the same binary.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::error::require;
use crate::{Code, Result};

pub(super) const IMAGE_BYTES_MAX: usize = 32 << 20;
pub(super) const SIDE_MAX: u32 = 4000;
const TRANSFORMS_MAX: usize = 10;
const LAYERS_MAX: usize = 16;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Transform {
    /// Fits inside the box and keeps its shape. A side of zero is free.
    Resize(u32, u32),
    /// Covers the box. The fractions say which part is kept, from the left and from the top.
    Fill(u32, u32, f64, f64),
    Stretch(u32, u32),
    /// Left, top, right and bottom, as fractions.
    Crop(f64, f64, f64, f64),
    /// Degrees, clockwise.
    Rotate(i32),
    FlipHorizontally,
    FlipVertically,
    AutoContrast,
}

/// With its quality, from 1 to 100.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Output {
    Png,
    Jpeg(u8),
    Webp(u8),
}

#[derive(Serialize, Deserialize)]
pub struct Picture {
    pub file: Bytes,
    pub transforms: Vec<Transform>,
}

#[derive(Serialize, Deserialize)]
pub struct Layer {
    pub picture: Picture,
    /// The point of the layer, in halves of its size, that meets the same point of the canvas.
    pub anchor: (u8, u8),
    pub offset: (i32, i32),
    pub opacity: f32,
}

#[derive(Serialize, Deserialize)]
pub struct Canvas {
    pub width: u32,
    pub height: u32,
    pub rgba: [u8; 4],
    pub layers: Vec<Layer>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Info {
    pub width: u32,
    pub height: u32,
    pub media_type: String,
}

/// For red, green and blue: how many pixels have each of the 256 values.
pub type Histogram = [Vec<u32>; 3];

#[derive(Serialize, Deserialize)]
pub(super) enum Job {
    Info(Bytes),
    Transform(Picture, Output),
    Composite(Canvas, Output),
    Histogram(Picture),
}

impl Job {
    pub fn check(&self) -> Result<()> {
        match self {
            Self::Info(file) => check_size(file.len()),
            Self::Transform(picture, output) => picture.check().and(output.check()),
            Self::Composite(canvas, output) => canvas.check().and(output.check()),
            Self::Histogram(picture) => picture.check(),
        }
    }
}

impl Picture {
    fn check(&self) -> Result<()> {
        check_size(self.file.len())?;
        require(self.transforms.len() <= TRANSFORMS_MAX, || {
            format!("an image may have {TRANSFORMS_MAX} transforms")
        })?;
        self.transforms.iter().try_for_each(|transform| transform.check())
    }
}

impl Transform {
    fn check(self) -> Result<()> {
        let is_fraction = |number: f64| (0.0..=1.0).contains(&number);
        match self {
            Self::Resize(0, side) | Self::Resize(side, 0) => check_sides(side, side),
            Self::Resize(width, height) | Self::Stretch(width, height) => check_sides(width, height),
            Self::Fill(width, height, x, y) => {
                check_sides(width, height)?;
                require(is_fraction(x) && is_fraction(y), || "a focus is from 0 to 1".into())
            }
            Self::Crop(left, top, right, bottom) => {
                let is_area =
                    [left, top, right, bottom].into_iter().all(is_fraction) && left < right && top < bottom;
                require(is_area, || "a crop is left, top, right and bottom, as fractions from 0 to 1".into())
            }
            Self::Rotate(degrees) => {
                require(degrees % 90 == 0, || "a rotation is a multiple of 90 degrees".into())
            }
            Self::FlipHorizontally | Self::FlipVertically | Self::AutoContrast => Ok(()),
        }
    }
}

impl Canvas {
    fn check(&self) -> Result<()> {
        check_sides(self.width, self.height)?;
        require(self.layers.len() <= LAYERS_MAX, || format!("a canvas may have {LAYERS_MAX} layers"))?;
        check_size(self.layers.iter().map(|layer| layer.picture.file.len()).sum())?;
        self.layers.iter().try_for_each(|layer| {
            require((0.0..=1.0).contains(&layer.opacity), || "an opacity is from 0 to 1".into())?;
            layer.picture.check()
        })
    }
}

impl Output {
    fn check(self) -> Result<()> {
        require(matches!(self, Self::Png | Self::Jpeg(1..=100) | Self::Webp(1..=100)), || {
            "a quality is from 1 to 100".into()
        })
    }
}

pub fn check_size(bytes: usize) -> Result<()> {
    if bytes > IMAGE_BYTES_MAX {
        let limit_mib = IMAGE_BYTES_MAX >> 20;
        return Err(
            Code::TooLarge.because(format!("a call may take and give at most {limit_mib} MiB of images"))
        );
    }
    Ok(())
}

fn check_sides(width: u32, height: u32) -> Result<()> {
    let fits = [width, height].iter().all(|side| (1..=SIDE_MAX).contains(side));
    require(fits, || format!("a width or a height is from 1 to {SIDE_MAX} pixels"))
}
