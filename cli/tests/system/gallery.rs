//! `examples/gallery` in a browser.

use image::ImageFormat;

use crate::browser::Browser;
use crate::support::services::flag;
use crate::support::*;

#[tokio::test]
async fn a_browser_uploads_photos_and_sees_their_thumbnails() {
    let node = Node::serving("", App::example("gallery")).await;
    let files =
        [("été \"1\".jpg", flag(ImageFormat::Jpeg)), ("2.png", flag(ImageFormat::Png)), ("3.png", vec![])];
    let paths = files.map(|(name, contents)| {
        let path = node.home.path().join(name);
        std::fs::write(&path, contents).unwrap();
        path.display().to_string()
    });
    let browser = Browser::open().await;
    browser.visit(&node.url("app/")).await;
    browser.fill("[name=photos]", &paths.join("\n")).await;
    browser.click(".upload button").await;
    browser.until_shown("can be shown: 1.").await;
    browser.until_shown("été \"1\".jpg").await;
    let widths = "[...document.images].map(image => image.naturalWidth).join()";
    eventually("the thumbnails show", async || (browser.evaluate(widths).await == "32,32").then_some(()))
        .await;
}
