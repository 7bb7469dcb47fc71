//! Reads the lines that start within part of a file, wherever they end. So parts that meet share no
//! line, and miss none.

use std::ops::Range;

use bytes::Bytes;

use super::Batch;
use super::batch::name_line;
use super::feed::{Chute, Item};
use crate::Result;
use crate::blobs::{Blob, Blobs};
use crate::jobs::protocol::Setback;

const LINE_BYTES_MAX: u64 = 16 << 20;
const SCAN_BYTES: u64 = 64 << 10;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
const SIGNATURES: [(&[u8], &str); 7] = [
    (b"\xff\xfe", "is in UTF-16; save it as UTF-8"),
    (b"\xfe\xff", "is in UTF-16; save it as UTF-8"),
    (b"\x1f\x8b", "is compressed with gzip; unpack it first"),
    (b"BZh91AY&", "is compressed with bzip2; unpack it first"),
    (b"\x28\xb5\x2f\xfd", "is compressed with zstd; unpack it first"),
    (b"\xfd7zXZ\0", "is compressed with xz; unpack it first"),
    (b"PK\x03\x04", "is a zip archive, as Word's and Excel's files are; give it plain text"),
];

/// What has lines: a blob, or a test's bytes.
trait File {
    fn size_bytes(&self) -> u64;

    async fn read(&self, range: Range<u64>) -> Result<Bytes>;
}

struct Lines<F> {
    file: F,
    name: String,
    /// Of the next line.
    offset: u64,
    end: u64,
    line_bytes_max: u64,
}

pub async fn read(
    (blobs, job): (Blobs, String),
    parts: Vec<(String, Range<u64>)>,
    batch_bytes: u64,
    chute: Chute,
) -> Result<(), Setback> {
    let total_bytes: u64 = parts.iter().map(|(_, part)| part.end - part.start).sum();
    let mut earlier_bytes = 0;
    for (key, part) in parts {
        let blob = blobs.open_for(&job, &key).await?;
        let name = blob.info.description.filename.clone().unwrap_or(key);
        let mut lines = Lines::open(blob, name, part.clone(), LINE_BYTES_MAX).await?;
        while let Some(batch) = lines.next(batch_bytes).await? {
            let read_bytes = earlier_bytes + lines.offset.min(part.end) - part.start;
            chute.send(Item { batch, fraction: read_bytes as f64 / total_bytes as f64 }).await;
        }
        earlier_bytes += part.end - part.start;
    }
    Ok(())
}

impl File for Blob {
    fn size_bytes(&self) -> u64 {
        self.info.size_bytes
    }

    async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        Blob::read(self, range).await
    }
}

impl<F: File> Lines<F> {
    async fn open(file: F, name: String, part: Range<u64>, line_bytes_max: u64) -> Result<Self, Setback> {
        let head = file.read(0..8).await?;
        if let Some((_, fault)) = SIGNATURES.iter().find(|(signature, _)| head.starts_with(signature)) {
            return Err(Setback::Fatal(format!("{name} {fault}")));
        }
        let mut lines = Self { end: part.end.min(file.size_bytes()), file, name, offset: 0, line_bytes_max };
        if part.start > 0 {
            lines.skip_line(part.start - 1).await?;
        } else if head.starts_with(BYTE_ORDER_MARK) {
            lines.offset = BYTE_ORDER_MARK.len() as u64;
            lines.end = lines.end.max(lines.offset + 1).min(lines.file.size_bytes());
        }
        Ok(lines)
    }

    async fn next(&mut self, batch_bytes: u64) -> Result<Option<Result<Batch, (String, String)>>> {
        let (offset, Some(bytes_left @ 1..)) = (self.offset, self.end.checked_sub(self.offset)) else {
            return Ok(None);
        };
        let mut wanted_bytes = batch_bytes.min(bytes_left + SCAN_BYTES);
        loop {
            wanted_bytes = wanted_bytes.min(self.line_bytes_max + 1);
            let mut text = self.file.read(offset..offset + wanted_bytes).await?;
            let last = text.len().min(bytes_left as usize - 1);
            let end_of_part = memchr::memchr(b'\n', &text[last..]).map(|feed| last + feed + 1);
            let length = end_of_part
                .or(((text.len() as u64) < wanted_bytes).then_some(text.len()))
                .or_else(|| memchr::memrchr(b'\n', &text).map(|feed| feed + 1));
            if let Some(length) = length {
                self.offset += length as u64;
                return Ok(Some(Ok(Batch::Lines {
                    file: self.name.clone(),
                    offset,
                    text: text.split_to(length),
                })));
            } else if wanted_bytes > self.line_bytes_max {
                self.skip_line(offset + wanted_bytes).await?;
                let cause = format!("it has over {} MiB, the limit for a line", self.line_bytes_max >> 20);
                return Ok(Some(Err((name_line(&self.name, offset, &text), cause))));
            }
            wanted_bytes *= 4;
        }
    }

    /// Goes past the first line feed from `from` on, or to the end of the part.
    async fn skip_line(&mut self, from: u64) -> Result<()> {
        self.offset = from;
        while self.offset < self.end {
            let text = self.file.read(self.offset..self.offset + SCAN_BYTES).await?;
            let feed = memchr::memchr(b'\n', &text);
            self.offset += feed.map_or(SCAN_BYTES, |feed| feed as u64 + 1);
            if feed.is_some() {
                break;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl File for &[u8] {
        fn size_bytes(&self) -> u64 {
            self.len() as u64
        }

        async fn read(&self, range: Range<u64>) -> Result<Bytes> {
            let [start, end] = [range.start, range.end].map(|bound| self.len().min(bound as usize));
            Ok(Bytes::copy_from_slice(&self[start..end]))
        }
    }

    /// A line of over 10 bytes is given as `!`.
    async fn read_parts(file: &[u8], bounds: &[u64], batch_bytes: u64) -> Result<Vec<u8>, Setback> {
        let mut all = Vec::new();
        for part in bounds.windows(2).filter(|part| part[0] < part[1]) {
            let mut lines = Lines::open(file, "notes.txt".into(), part[0]..part[1], 10).await?;
            while let Some(batch) = lines.next(batch_bytes).await? {
                let Ok(Batch::Lines { offset, text, .. }) = batch else {
                    all.push(b'!');
                    continue;
                };
                assert!(file[offset as usize..].starts_with(&text));
                assert!(text.ends_with(b"\n") || offset as usize + text.len() == file.len());
                all.extend(text);
            }
        }
        Ok(all)
    }

    #[tokio::test]
    async fn a_file_that_is_split_anywhere_gives_each_line_once() {
        let cases: [(&[u8], &[u8]); 6] = [
            (b"a\r\n\n\nbb\n0123456789\nlast", b"a\r\n\n\nbb\n0123456789\nlast"),
            (b"\xef\xbb\xbf\nmarked\n", b"\nmarked\n"),
            (b"\xef\xbb\xbf", b""),
            (b"a\n0123456789x\nb\n0123456789abcdef", b"a\n!b\n!"),
            (b"0123456789", b"0123456789"),
            (b"", b""),
        ];
        for (file, expected) in cases {
            let size = file.len() as u64;
            for (first, second) in
                (0..=size).flat_map(|first| (first..=size).map(move |second| (first, second)))
            {
                for batch_bytes in [1, 3, 1000] {
                    let read = read_parts(file, &[0, first, second, size], batch_bytes).await.unwrap();
                    assert_eq!(read, expected, "split at {first} and {second}, {batch_bytes} at a time");
                }
            }
        }
    }

    #[tokio::test]
    async fn a_file_that_is_not_plain_text_is_named_by_every_part() {
        let refusal = read_parts(b"\xff\xfea\0\n\0b\0", &[4, 8], 100).await.unwrap_err();
        assert_eq!(refusal, Setback::Fatal("notes.txt is in UTF-16; save it as UTF-8".into()));
    }
}
