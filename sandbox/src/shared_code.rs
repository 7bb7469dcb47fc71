//! A folder of machine code that several nodes use at once. Each of an app's tests has a node of its
//! own, and only the first should wait for the compiler. A file is the code and then its checksum.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use gale_machine::blocking;
use xxhash_rust::xxh3::xxh3_128;

/// What is in the folder is run, so only the nodes' own user may write to it.
#[derive(Clone)]
pub struct SharedCode {
    pub folder: PathBuf,
    /// The newest stay.
    pub files_kept: usize,
}

impl SharedCode {
    /// A folder that cannot be used costs only the sharing.
    pub(crate) async fn find_or<E>(
        &self,
        name: &str,
        compile: impl Future<Output = Result<Vec<u8>, E>>,
    ) -> Result<Vec<u8>, E> {
        let path = self.folder.join(name);
        let locked = match blocking(move || lock_and_read(&path)).await {
            Ok((_, Some(code))) => return Ok(code),
            opened => opened.map(|(file, _)| file),
        };
        let (code, shared) = (compile.await?, self.clone());
        let share = move || {
            if let Err(error) = locked.and_then(|file| write(&file, &code)).and_then(|()| shared.remove_old())
            {
                tracing::warn!("cannot keep compiled code in {}: {error}", shared.folder.display());
            }
            code
        };
        Ok(blocking(share).await)
    }

    fn remove_old(&self) -> io::Result<()> {
        let mut files: Vec<_> = fs::read_dir(&self.folder)?.flatten().collect();
        files.sort_by_cached_key(|entry| Reverse(entry.metadata().and_then(|about| about.modified()).ok()));
        // Another node may have been first.
        files.iter().skip(self.files_kept).for_each(|entry| _ = fs::remove_file(entry.path()));
        Ok(())
    }
}

fn lock_and_read(path: &Path) -> io::Result<(File, Option<Vec<u8>>)> {
    path.parent().map(fs::create_dir_all).transpose()?;
    let (mut file, mut contents) =
        (File::options().read(true).append(true).create(true).open(path)?, Vec::new());
    file.lock()?;
    file.read_to_end(&mut contents)?;
    let whole =
        contents.split_last_chunk().filter(|(code, checksum)| xxh3_128(code).to_le_bytes() == **checksum);
    let code = whole.map(|(code, _)| code.to_vec());
    Ok((file, code))
}

fn write(mut file: &File, code: &[u8]) -> io::Result<()> {
    file.set_len(0)?;
    file.write_all(code)?;
    file.write_all(&xxh3_128(code).to_le_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn code_is_compiled_once_unless_its_file_is_damaged() {
        let folder = tempfile::tempdir().unwrap();
        let shared = SharedCode { folder: folder.path().join("code"), files_kept: 4 };
        let get = async |name: &str, compiled: &str| {
            shared.find_or::<()>(name, async { Ok(compiled.into()) }).await.unwrap()
        };
        assert_eq!([get("a", "first").await, get("a", "again").await], [b"first"; 2]);
        let mut contents = fs::read(shared.folder.join("a")).unwrap();
        contents[0] ^= 1;
        fs::write(shared.folder.join("a"), contents).unwrap();
        assert_eq!([get("a", "third").await, get("a", "again").await], [b"third"; 2]);

        for name in 0..2 * shared.files_kept {
            get(&name.to_string(), "more").await;
        }
        assert_eq!(fs::read_dir(&shared.folder).unwrap().count(), shared.files_kept);
    }
}
