//! From a file to upright pixels, and back.

use std::io::Cursor;

use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::{CompressionType, FilterType, PngEncoder};
use image::metadata::Orientation;
use image::{
    DynamicImage, ExtendedColorType, ImageDecoder, ImageEncoder, ImageError, ImageFormat, ImageReader,
    Limits, RgbaImage,
};

use super::job::{Info, Output};
use crate::{Code, Error, Result};

/// Above a phone's 50 megapixels.
const PIXELS_MAX: u64 = 64_000_000;
const DECODER_BYTES_MAX: u64 = 8 * PIXELS_MAX;
/// Where an ICC profile names its colour space.
const PROFILE_SPACE: std::ops::Range<usize> = 16..20;

pub struct Decoded {
    pub pixels: RgbaImage,
    /// Without it, a wide-gamut photo would look dull.
    pub profile: Option<Vec<u8>>,
}

pub fn info(file: &[u8]) -> Result<Info> {
    use Orientation::*;
    let (mut decoder, format) = open(file)?;
    let (width, height) = decoder.dimensions();
    let is_turned =
        matches!(decoder.orientation(), Ok(Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH));
    let (width, height) = if is_turned { (height, width) } else { (width, height) };
    Ok(Info { width, height, media_type: format.to_mime_type().into() })
}

pub fn decode(file: &[u8]) -> Result<Decoded> {
    let (mut decoder, format) = open(file)?;
    if format == ImageFormat::Jpeg && !has_jpeg_end(file) {
        return Err(Code::BadImage.because("the image cannot be read: it is cut off"));
    }
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let profile =
        decoder.icc_profile().ok().flatten().filter(|profile| profile.get(PROFILE_SPACE) == Some(b"RGB "));
    let mut image = DynamicImage::from_decoder(decoder).map_err(unreadable)?;
    image.apply_orientation(orientation);
    Ok(Decoded { pixels: image.into_rgba8(), profile })
}

pub fn encode(Decoded { pixels, profile }: Decoded, output: Output) -> Result<Vec<u8>> {
    let failed =
        |cause: String| Code::TooLarge.because(format!("the image does not fit that format: {cause}"));
    let ((width, height), mut file) = (pixels.dimensions(), Vec::new());
    let written = match output {
        Output::Png => {
            let encoder =
                PngEncoder::new_with_quality(&mut file, CompressionType::Default, FilterType::Adaptive);
            let keeps_alpha = pixels.pixels().any(|pixel| pixel[3] != u8::MAX);
            write(encoder, &pixels, profile, keeps_alpha)
        }
        Output::Jpeg(quality) => {
            write(JpegEncoder::new_with_quality(&mut file, quality), &pixels, profile, false)
        }
        Output::Webp(quality) => {
            let encoded =
                webp::Encoder::from_rgba(&pixels, width, height).encode_simple(false, quality.into());
            return encoded.map(|encoded| encoded.to_vec()).map_err(|cause| failed(format!("{cause:?}")));
        }
    };
    written.map_err(|cause| failed(cause.to_string()))?;
    Ok(file)
}

/// Reads the header alone, and refuses there what would take too much memory.
fn open(file: &[u8]) -> Result<(impl ImageDecoder, ImageFormat)> {
    let format = image::guess_format(file).ok().filter(ImageFormat::reading_enabled);
    let format = format
        .ok_or_else(|| Code::BadImage.because("it is no JPEG, PNG, WebP, GIF, BMP, TIFF or ICO image"))?;
    let (mut reader, mut limits) = (ImageReader::with_format(Cursor::new(file), format), Limits::default());
    limits.max_alloc = Some(DECODER_BYTES_MAX);
    reader.limits(limits);
    let decoder = reader.into_decoder().map_err(unreadable)?;
    let (width, height) = decoder.dimensions();
    match u64::from(width) * u64::from(height) {
        0 => Err(Code::BadImage.because("the image has no pixels")),
        1..=PIXELS_MAX => Ok((decoder, format)),
        _ => Err(Code::TooLarge
            .because(format!("the image has {width} by {height} pixels, and may have 64 million"))),
    }
}

/// The decoder would fill what is missing with grey. Segments are skipped by their length, since one
/// may hold a thumbnail with an end of its own.
fn has_jpeg_end(mut rest: &[u8]) -> bool {
    while let Some(start) = rest.iter().position(|&byte| byte == 0xff) {
        rest = &rest[start + 1..];
        match *rest {
            [0xd9, ..] => return true,
            [0xc0..=0xcf | 0xda..=0xfe, high, low, ..] => {
                rest = rest.get(1 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default();
            }
            _ => (),
        }
    }
    false
}

fn unreadable(error: ImageError) -> Error {
    let code = if matches!(error, ImageError::Limits(_)) { Code::TooLarge } else { Code::BadImage };
    code.because(format!("the image cannot be read: {error}"))
}

/// Without alpha, what is transparent shows white.
fn write(
    mut encoder: impl ImageEncoder,
    pixels: &RgbaImage,
    profile: Option<Vec<u8>>,
    keeps_alpha: bool,
) -> Result<(), ImageError> {
    profile.map(|profile| encoder.set_icc_profile(profile)).transpose().map_err(ImageError::Unsupported)?;
    let (width, height) = pixels.dimensions();
    if keeps_alpha {
        return encoder.write_image(pixels, width, height, ExtendedColorType::Rgba8);
    }
    let over_white = |&image::Rgba([red, green, blue, alpha]): &image::Rgba<u8>| {
        [red, green, blue].map(|value| 255 - (u16::from(255 - value) * u16::from(alpha) / 255) as u8)
    };
    let flat: Vec<u8> = pixels.pixels().flat_map(over_white).collect();
    encoder.write_image(&flat, width, height, ExtendedColorType::Rgb8)
}
