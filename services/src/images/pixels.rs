//! What each transform does to pixels.

use fast_image_resize::images::{Image, ImageRef};
use fast_image_resize::{PixelType, ResizeOptions, Resizer};
use image::{RgbaImage, imageops};

use super::job::{Histogram, Layer, SIDE_MAX, Transform};
use crate::{Code, Result};

/// Auto-contrast lets this fraction of the values clip at each end, so that a speck cannot defeat it.
const CLIPPED_SHARE: u64 = 200;

pub fn apply(mut pixels: RgbaImage, transform: Transform) -> Result<RgbaImage> {
    let (width, height) = pixels.dimensions();
    match transform {
        Transform::Resize(box_width, box_height) => {
            let room = |side, of| f64::from(if side == 0 { SIDE_MAX } else { side }) / f64::from(of);
            let scale = room(box_width, width).min(room(box_height, height));
            let [width, height] =
                [width, height].map(|side| ((f64::from(side) * scale).round() as u32).max(1));
            return resize(&pixels, width, height, ResizeOptions::new());
        }
        Transform::Fill(width, height, x, y) => {
            return resize(&pixels, width, height, ResizeOptions::new().fit_into_destination(Some((x, y))));
        }
        Transform::Stretch(width, height) => return resize(&pixels, width, height, ResizeOptions::new()),
        Transform::Crop(left, top, right, bottom) => {
            let ((x, width), (y, height)) = (span(left, right, width), span(top, bottom, height));
            pixels = imageops::crop_imm(&pixels, x, y, width, height).to_image();
        }
        Transform::Rotate(degrees) => match degrees.rem_euclid(360) {
            90 => pixels = imageops::rotate90(&pixels),
            180 => imageops::rotate180_in_place(&mut pixels),
            270 => pixels = imageops::rotate270(&pixels),
            _ => (),
        },
        Transform::FlipHorizontally => imageops::flip_horizontal_in_place(&mut pixels),
        Transform::FlipVertically => imageops::flip_vertical_in_place(&mut pixels),
        Transform::AutoContrast => stretch_levels(&mut pixels),
    }
    Ok(pixels)
}

pub fn draw(canvas: &mut RgbaImage, mut pixels: RgbaImage, layer: &Layer) {
    pixels.pixels_mut().for_each(|pixel| pixel[3] = (f32::from(pixel[3]) * layer.opacity).round() as u8);
    let place = |outer: u32, inner: u32, halves: u8, offset: i32| {
        (i64::from(outer) - i64::from(inner)) * i64::from(halves) / 2 + i64::from(offset)
    };
    let left = place(canvas.width(), pixels.width(), layer.anchor.0, layer.offset.0);
    let top = place(canvas.height(), pixels.height(), layer.anchor.1, layer.offset.1);
    for (x, y, over) in pixels.enumerate_pixels() {
        if let (Ok(x), Ok(y)) = ((left + i64::from(x)).try_into(), (top + i64::from(y)).try_into())
            && let Some(under) = canvas.get_pixel_mut_checked(x, y)
        {
            under.0 = blend(over.0, under.0);
        }
    }
}

/// Pixels that are fully transparent have no colour, and are left out.
pub fn histogram(pixels: &RgbaImage) -> Histogram {
    let mut counts: Histogram = std::array::from_fn(|_| vec![0; 256]);
    for pixel in pixels.pixels().filter(|pixel| pixel[3] > 0) {
        counts.iter_mut().zip(pixel.0).for_each(|(counts, value)| counts[usize::from(value)] += 1);
    }
    counts
}

/// Rounded, since the `image` crate's own truncates and leaves an opaque canvas at an alpha of 254.
fn blend(over: [u8; 4], under: [u8; 4]) -> [u8; 4] {
    let weights = [u32::from(over[3]) * 255, u32::from(under[3]) * u32::from(255 - over[3])];
    let total = weights[0] + weights[1];
    std::array::from_fn(|channel| match channel {
        3 => (total + 127) / 255,
        _ => {
            (u32::from(over[channel]) * weights[0] + u32::from(under[channel]) * weights[1] + total / 2)
                / total.max(1)
        }
    } as u8)
}

/// The first pixel and the count, which is at least one.
fn span(from: f64, to: f64, size: u32) -> (u32, u32) {
    let [from, to] = [from, to].map(|fraction| (fraction * f64::from(size)).round() as u32);
    let from = from.min(size - 1);
    (from, to.saturating_sub(from).max(1))
}

fn resize(pixels: &RgbaImage, width: u32, height: u32, options: ResizeOptions) -> Result<RgbaImage> {
    let source =
        ImageRef::new(pixels.width(), pixels.height(), pixels, PixelType::U8x4).expect("the size is its own");
    let mut resized = Image::new(width, height, PixelType::U8x4);
    let options = options.use_alpha(pixels.pixels().any(|pixel| pixel[3] != u8::MAX));
    Resizer::new()
        .resize(&source, &mut resized, &options)
        .map_err(|error| Code::Invalid.because(error.to_string()))?;
    Ok(RgbaImage::from_raw(width, height, resized.into_vec()).expect("it was made at this size"))
}

/// All channels stretch alike, which keeps the hues.
fn stretch_levels(pixels: &mut RgbaImage) {
    let channels = histogram(pixels);
    let count_of =
        |value: u8| channels.iter().map(|counts| u64::from(counts[usize::from(value)])).sum::<u64>();
    let clipped = (0..=255).map(count_of).sum::<u64>() / CLIPPED_SHARE;
    let first_kept = |values: &mut dyn Iterator<Item = u8>| {
        let mut passed = 0;
        for value in values {
            passed += count_of(value);
            if passed > clipped {
                return Some(u16::from(value));
            }
        }
        None
    };
    let (Some(low), Some(high)) = (first_kept(&mut (0..=255)), first_kept(&mut (0..=255).rev())) else {
        return;
    };
    if low < high {
        let levels: [u8; 256] =
            std::array::from_fn(|value| (((value as u16).clamp(low, high) - low) * 255 / (high - low)) as u8);
        pixels
            .pixels_mut()
            .flat_map(|pixel| &mut pixel.0[..3])
            .for_each(|value| *value = levels[usize::from(*value)]);
    }
}
