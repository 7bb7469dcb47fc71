//! Encrypts what must not lie in storage in the clear, under keys that lie outside it.

use std::path::Path;

use anyhow::Context;
use gale_machine::random_bytes;
use gale_network::ClusterKey;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use serde::{Deserialize, Serialize};

use crate::data_folder::{DataFolder, write_private};
use crate::{Digest, Options};

pub type Key = [u8; 32];

/// The first key seals, and any opens.
pub struct Keyring(Vec<Key>);

/// The order of its fields is a stored format.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Sealed {
    key: Fingerprint,
    nonce: [u8; NONCE_LEN],
    ciphertext: Vec<u8>,
}

type Fingerprint = [u8; 8];

impl Keyring {
    /// Those of `gale.toml`, then the cluster's, then the data folder's, which is made if there is no other.
    pub fn open(options: &Options, folder: &DataFolder) -> anyhow::Result<Self> {
        let mut files = options.config.secrets_keys.clone();
        files.extend(options.cluster.iter().map(|joining| joining.key_file.clone()));
        let own = folder.secrets_key();
        if files.is_empty() && !own.exists() {
            write_private(&own, &hex::encode(random_bytes::<32>()))?;
        }
        files.extend(own.exists().then_some(own));
        files.iter().map(|file| read_key(file)).collect::<anyhow::Result<_>>().map(Self)
    }

    pub fn of(key: Key) -> Self {
        Self(vec![key])
    }

    /// It opens only for the same `purpose`, so that it cannot be moved to another.
    pub fn seal(&self, purpose: &str, plain: &[u8]) -> Sealed {
        let (key, nonce, mut ciphertext) = (&self.0[0], random_bytes(), plain.to_vec());
        cipher(key)
            .seal_in_place_append_tag(
                Nonce::assume_unique_for_key(nonce),
                Aad::from(purpose),
                &mut ciphertext,
            )
            .expect("it is far below the cipher's limit");
        Sealed { key: fingerprint(key), nonce, ciphertext }
    }

    /// `None` if it was sealed under a key that this node lacks.
    pub fn unseal(&self, purpose: &str, sealed: &Sealed) -> Option<Vec<u8>> {
        let key = self.0.iter().find(|key| fingerprint(key) == sealed.key)?;
        let (nonce, mut buffer) = (Nonce::assume_unique_for_key(sealed.nonce), sealed.ciphertext.clone());
        Some(cipher(key).open_in_place(nonce, Aad::from(purpose), &mut buffer).ok()?.to_vec())
    }

    pub fn has_older_key_of(&self, sealed: &Sealed) -> bool {
        self.0.iter().position(|key| fingerprint(key) == sealed.key).is_some_and(|place| place > 0)
    }
}

fn read_key(file: &Path) -> anyhow::Result<Key> {
    let read = || anyhow::Ok(ClusterKey::from_file(&std::fs::read(file)?)?.for_sealing());
    read().with_context(|| format!("cannot use {} as a key", file.display()))
}

fn cipher(key: &Key) -> LessSafeKey {
    LessSafeKey::new(UnboundKey::new(&CHACHA20_POLY1305, key).expect("it has the cipher's length"))
}

fn fingerprint(key: &Key) -> Fingerprint {
    *Digest::of(key).0.first_chunk().expect("a digest is longer")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_opens_only_under_its_key_and_for_its_purpose() {
        let (old, both) = (Keyring::of([1; 32]), Keyring(vec![[2; 32], [1; 32]]));
        let sealed = old.seal("shop/KEY", b"value");
        assert_eq!(both.unseal("shop/KEY", &sealed).unwrap(), b"value");
        assert!(both.has_older_key_of(&sealed) && !old.has_older_key_of(&sealed));
        assert_eq!(both.unseal("blog/KEY", &sealed), None);
        assert_eq!(old.unseal("shop/KEY", &both.seal("shop/KEY", b"value")), None);
    }
}
