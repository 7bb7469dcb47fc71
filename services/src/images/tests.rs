use std::io::Cursor;

use image::codecs::jpeg::JpegEncoder;
use image::{ImageEncoder, ImageFormat};

use super::*;

const RED: Rgba<u8> = Rgba([255, 0, 0, 255]);
const BLUE: Rgba<u8> = Rgba([0, 0, 255, 255]);

/// 64 by 32 and blue, with a red quarter at the top left.
fn flag() -> RgbaImage {
    RgbaImage::from_fn(64, 32, |x, y| if x < 32 && y < 16 { RED } else { BLUE })
}

fn picture(pixels: &RgbaImage, format: ImageFormat) -> Picture {
    let mut file = Cursor::new(Vec::new());
    image::DynamicImage::from(pixels.clone()).write_to(&mut file, format).unwrap();
    Picture { file: file.into_inner().into(), transforms: Vec::new() }
}

/// The size, and whether each corner is red, row by row.
fn sketch(pixels: &RgbaImage) -> String {
    let (right, bottom) = (pixels.width() - 1, pixels.height() - 1);
    let corner = |(x, y)| if pixels[(x, y)][0] > pixels[(x, y)][2] { 'r' } else { '.' };
    let corners = String::from_iter([(0, 0), (right, 0), (0, bottom), (right, bottom)].map(corner));
    format!("{}x{} {corners}", pixels.width(), pixels.height())
}

#[test]
fn each_transform_moves_the_pixels_as_it_says() {
    let cases = [
        (Transform::Resize(16, 16), "16x8 r..."),
        (Transform::Resize(0, 64), "128x64 r..."),
        (Transform::Resize(0, 4000), "4000x2000 r..."),
        (Transform::Fill(8, 8, 0.0, 0.0), "8x8 rr.."),
        (Transform::Fill(8, 8, 1.0, 0.0), "8x8 ...."),
        (Transform::Stretch(10, 30), "10x30 r..."),
        (Transform::Crop(0.0, 0.25, 0.25, 1.0), "16x24 rr.."),
        (Transform::Crop(0.999, 0.999, 1.0, 1.0), "1x1 ...."),
        (Transform::Rotate(90), "32x64 .r.."),
        (Transform::Rotate(180), "64x32 ...r"),
        (Transform::Rotate(-90), "32x64 ..r."),
        (Transform::FlipHorizontally, "64x32 .r.."),
        (Transform::FlipVertically, "64x32 ..r."),
    ];
    for (transform, expected) in cases {
        assert_eq!(sketch(&pixels::apply(flag(), transform).unwrap()), expected, "{transform:?}");
    }
}

#[test]
fn every_format_goes_in_and_comes_out() {
    use ImageFormat::*;
    for format in [Jpeg, Png, WebP, Gif, Bmp, Tiff, Ico] {
        for (output, media_type) in
            [(Output::Png, "png"), (Output::Jpeg(85), "jpeg"), (Output::Webp(85), "webp")]
        {
            let file = save(load(&picture(&flag(), format)).unwrap(), output).unwrap();
            assert_eq!(codecs::info(&file).unwrap().media_type, format!("image/{media_type}"));
            assert_eq!(sketch(&codecs::decode(&file).unwrap().pixels), "64x32 r...", "{format:?}");
        }
    }
}

#[test]
fn a_photo_is_turned_upright_and_keeps_its_profile_but_not_its_exif() {
    let expected = [
        "64x32 r...",
        "64x32 .r..",
        "64x32 ...r",
        "64x32 ..r.",
        "32x64 r...",
        "32x64 .r..",
        "32x64 ...r",
        "32x64 ..r.",
    ];
    let profile = [&[0; 16][..], b"RGB "].concat();
    for (orientation, expected) in (1..).zip(expected) {
        let mut file = Vec::new();
        let mut encoder = JpegEncoder::new(&mut file);
        // A TIFF header, and one entry: tag 0x112, of one short.
        let exif =
            [&b"MM\0\x2a\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0"[..], &[orientation], &[0; 6]].concat();
        encoder.set_exif_metadata(exif).unwrap();
        encoder.set_icc_profile(profile.clone()).unwrap();
        encoder.encode_image(&flag()).unwrap();
        let Info { width, height, .. } = codecs::info(&file).unwrap();
        assert!(expected.starts_with(&format!("{width}x{height} ")));
        let again = codecs::decode(&save(codecs::decode(&file).unwrap(), Output::Jpeg(90)).unwrap()).unwrap();
        assert_eq!((&*sketch(&again.pixels), again.profile.as_ref()), (expected, Some(&profile)));
    }
}

#[test]
fn a_jpeg_that_is_cut_off_is_refused_and_one_with_a_trailer_is_not() {
    let plain = picture(&flag(), ImageFormat::Jpeg).file;
    // A comment that holds an end marker, as a thumbnail would.
    let file = [&plain[..2], b"\xff\xfe\0\x04\xff\xd9", &plain[2..]].concat();
    assert!(codecs::decode(&[&file[..], b"a phone's video"].concat()).is_ok());
    assert_eq!(codecs::decode(&file[..file.len() - 20]).err().unwrap().code, Code::BadImage);
}

#[test]
fn auto_contrast_stretches_past_a_speck_and_leaves_a_flat_image() {
    let grey = |value| Rgba([value, value, value, 255]);
    let mut dull = RgbaImage::from_fn(30, 30, |x, _| grey(100 + 25 * (x % 3) as u8));
    dull[(29, 29)] = grey(255);
    let stretched = pixels::apply(dull, Transform::AutoContrast).unwrap();
    assert_eq!([0, 1, 2].map(|x| stretched[(x, 0)]), [0, 127, 255].map(grey));
    let flat = RgbaImage::from_pixel(2, 2, grey(90));
    assert_eq!(pixels::apply(flat.clone(), Transform::AutoContrast).unwrap(), flat);
}

#[test]
fn layers_are_anchored_blended_and_clipped() {
    let layer = |anchor, offset, opacity| Layer {
        picture: picture(&RgbaImage::from_pixel(2, 2, RED), ImageFormat::Png),
        anchor,
        offset,
        opacity,
    };
    let layers = vec![
        layer((2, 2), (1, 1), 1.0),
        layer((1, 1), (0, 0), 0.5),
        layer((0, 0), (i32::MIN, i32::MAX), 1.0),
    ];
    let painted = paint(&Canvas { width: 6, height: 6, rgba: BLUE.0, layers }).unwrap().pixels;
    let half = Rgba([128, 0, 127, 255]);
    assert_eq!([0, 1, 2, 3, 4, 5].map(|at| painted[(at, at)]), [BLUE, BLUE, half, half, BLUE, RED]);
    let [red, green, _] = pixels::histogram(&painted);
    assert_eq!((red[0], red[128], red[255], green[0]), (31, 4, 1, 36));
}

#[test]
fn transparency_is_kept_or_shown_white() {
    let clear = || Decoded { pixels: RgbaImage::new(8, 8), profile: None };
    let corner = |output| codecs::decode(&save(clear(), output).unwrap()).unwrap().pixels[(0, 0)];
    assert_eq!((corner(Output::Png)[3], corner(Output::Webp(80))[3]), (0, 0));
    assert_eq!(corner(Output::Jpeg(80)), Rgba([255; 4]));
}

#[test]
fn a_lower_quality_gives_a_smaller_file() {
    let mut random = fastrand::Rng::with_seed(1);
    let noise = RgbaImage::from_fn(64, 64, |_, _| Rgba([random.u8(..), random.u8(..), 0, 255]));
    let size = |output| save(Decoded { pixels: noise.clone(), profile: None }, output).unwrap().len();
    assert!(
        size(Output::Jpeg(10)) < size(Output::Jpeg(95)) / 2
            && size(Output::Webp(10)) < size(Output::Webp(95)) / 2
    );
}

#[test]
fn arguments_out_of_range_are_refused() {
    let check =
        |transforms, output| Job::Transform(Picture { file: Bytes::new(), transforms }, output).check();
    let mistakes = [
        Transform::Resize(0, 0),
        Transform::Resize(4001, 1),
        Transform::Stretch(0, 1),
        Transform::Fill(1, 1, f64::NAN, 0.0),
        Transform::Crop(0.5, 0.0, 0.5, 1.0),
        Transform::Crop(0.0, 0.0, 100.0, 100.0),
        Transform::Rotate(45),
    ];
    for mistake in mistakes {
        assert_eq!(check(vec![mistake], Output::Png).unwrap_err().code, Code::Invalid, "{mistake:?}");
    }
    assert!(check(vec![Transform::AutoContrast; 10], Output::Jpeg(100)).is_ok());
    assert!(check(vec![Transform::AutoContrast; 11], Output::Png).is_err());
    assert!(check(vec![], Output::Webp(0)).is_err());
}
