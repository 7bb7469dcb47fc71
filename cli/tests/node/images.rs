//! Images, through a real guest and the real child process.

use image::ImageFormat;
use reqwest::Method;

use crate::support::services::flag;
use crate::support::*;

async fn work_on(node: &Node, work: &str, file: Vec<u8>) -> (u16, Vec<u8>) {
    let response = node.request(Method::POST, &format!("app/image/{work}")).body(file).send().await.unwrap();
    (response.status().as_u16(), response.bytes().await.unwrap().into())
}

#[tokio::test]
async fn an_app_transforms_and_converts_images() {
    let node = Node::serving("", App::of("probe", "")).await;
    assert_eq!(work_on(&node, "describe", flag(ImageFormat::Gif)).await.1, b"64 32 image/gif");
    assert_eq!(work_on(&node, "histogram", flag(ImageFormat::Bmp)).await.1, b"512 2048 1536");
    let result_of = async |work, format| {
        let (_, file) = work_on(&node, work, flag(ImageFormat::Png)).await;
        image::load_from_memory_with_format(&file, format).unwrap().into_rgb8()
    };
    assert_eq!(result_of("thumbnail", ImageFormat::Jpeg).await.dimensions(), (32, 16));
    let avatar = result_of("avatar", ImageFormat::WebP).await;
    assert!(avatar.dimensions() == (16, 16) && avatar[(12, 2)][0] > 200 && avatar[(12, 13)][2] > 200);
    let chain = result_of("chain", ImageFormat::Png).await;
    assert_eq!((chain.dimensions(), chain[(0, 19)].0, chain[(0, 0)].0), ((10, 20), [255, 0, 0], [0, 0, 255]));
    let composite = result_of("composite", ImageFormat::Png).await;
    let colours = [(0, 0), (135, 2), (134, 2), (135, 1)].map(|place| composite[place].0);
    assert_eq!(colours, [[255, 0, 0], [128, 127, 0], [0, 255, 0], [0, 255, 0]]);
}

#[tokio::test]
async fn a_bad_image_is_a_typed_error() {
    let node = Node::serving("", App::of("probe", "")).await;
    let mut billion = flag(ImageFormat::Bmp);
    billion[18..26].copy_from_slice(&[32_000_u32.to_le_bytes(); 2].concat());
    let png = flag(ImageFormat::Png);
    let cases = [
        (billion, 413, "32000 by 32000"),
        (png[..png.len() / 2].into(), 400, "cannot be read"),
        (b"<svg/>".into(), 400, "no JPEG"),
        (Vec::new(), 400, "no JPEG"),
        (vec![0; 33 << 20], 413, "32 MiB"),
        (vec![0; 45 << 20], 413, "more than any call takes"),
    ];
    for (file, status, cause) in cases {
        let (found, text) = work_on(&node, "thumbnail", file).await;
        assert_eq!(found, status, "{cause}");
        assert_has(String::from_utf8(text).unwrap(), cause);
    }
    assert_eq!(work_on(&node, "skew", png).await.0, 500);
    assert_has(node.logs("app").await, "multiple of 90");
}
