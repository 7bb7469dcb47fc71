//! Images. Every call is a job for a child process, so the node itself never decodes one.

mod codecs;
mod job;
mod pixels;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use image::{Rgba, RgbaImage};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;

use crate::child::{self, Child, ChildError};
use crate::{Code, Result};
use codecs::Decoded;
use job::Job;
pub(crate) use job::check_size;
pub use job::{Canvas, Histogram, Info, Layer, Output, Picture, Transform};

/// Given this argument and a number, the program must call [`process_standard_input`].
pub const IMAGE_COMMAND: &str = "process-image";
const TIME_MAX: Duration = Duration::from_secs(30);
/// The largest image needs about 1 GiB, and the limit also counts what the allocator only reserves.
const MEMORY_BYTES_MAX: u64 = 3 << 30;

pub struct Images {
    child: Child,
    children_max: usize,
    children: Arc<Semaphore>,
}

pub struct AppImages {
    child: Child,
    of_app: Semaphore,
    of_node: Arc<Semaphore>,
}

impl Images {
    pub fn new(program: PathBuf, cores: usize) -> Self {
        let child = Child {
            program,
            argument: IMAGE_COMMAND,
            time_max: TIME_MAX,
            memory_bytes_max: MEMORY_BYTES_MAX,
        };
        // Two at least, so that there is one which the busiest app cannot take.
        let children_max = cores.max(2);
        Self { child, children_max, children: Semaphore::new(children_max).into() }
    }

    pub fn for_app(&self) -> AppImages {
        let of_app = Semaphore::new(self.children_max / 2);
        AppImages { child: self.child.clone(), of_app, of_node: self.children.clone() }
    }
}

impl AppImages {
    pub async fn info(&self, file: Bytes) -> Result<Info> {
        self.run(Job::Info(file)).await
    }

    pub async fn transform(&self, picture: Picture, output: Output) -> Result<Bytes> {
        self.run(Job::Transform(picture, output)).await
    }

    pub async fn composite(&self, canvas: Canvas, output: Output) -> Result<Bytes> {
        self.run(Job::Composite(canvas, output)).await
    }

    pub async fn histogram(&self, picture: Picture) -> Result<Histogram> {
        self.run(Job::Histogram(picture)).await
    }

    async fn run<T: DeserializeOwned>(&self, job: Job) -> Result<T> {
        job.check()?;
        let _turns = (self.of_app.acquire().await, self.of_node.acquire().await);
        let answer = self.child.run(&encode(&job)).await.map_err(|error| match error {
            ChildError::CannotRun(cause) => {
                Code::Unavailable.because(format!("cannot start on the image: {cause}"))
            }
            ChildError::TimedOut => Code::TimedOut.because(format!("the image took over {TIME_MAX:?}")),
            ChildError::Refused(cause) => Code::Internal.because(cause),
            ChildError::Died(status) => {
                tracing::warn!("the process that worked on an image died: {status}");
                Code::BadImage.because("the image is damaged, or needs too much memory")
            }
        })?;
        postcard::from_bytes(&answer).map_err(|error| Code::Internal.because(error.to_string()))?
    }
}

/// The child's side.
pub fn process_standard_input(memory_bytes_max: u64) -> Result<(), String> {
    child::serve(memory_bytes_max, |input| {
        Ok(match postcard::from_bytes(&input).map_err(|error| error.to_string())? {
            Job::Info(file) => encode(&codecs::info(&file)),
            Job::Transform(picture, output) => encode(&load(&picture).and_then(|image| save(image, output))),
            Job::Composite(canvas, output) => encode(&paint(&canvas).and_then(|image| save(image, output))),
            Job::Histogram(picture) => encode(&load(&picture).map(|image| pixels::histogram(&image.pixels))),
        })
    })
}

fn load(picture: &Picture) -> Result<Decoded> {
    let Decoded { pixels, profile } = codecs::decode(&picture.file)?;
    Ok(Decoded { pixels: picture.transforms.iter().copied().try_fold(pixels, pixels::apply)?, profile })
}

fn paint(canvas: &Canvas) -> Result<Decoded> {
    let mut pixels = RgbaImage::from_pixel(canvas.width, canvas.height, Rgba(canvas.rgba));
    for layer in &canvas.layers {
        pixels::draw(&mut pixels, load(&layer.picture)?.pixels, layer);
    }
    Ok(Decoded { pixels, profile: None })
}

fn save(image: Decoded, output: Output) -> Result<Bytes> {
    let file = codecs::encode(image, output)?;
    job::check_size(file.len())?;
    Ok(file.into())
}

fn encode(message: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(message).expect("it holds only plain data")
}
