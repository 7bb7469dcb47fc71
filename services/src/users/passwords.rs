//! Argon2id, on threads of its own and a few at a time, since each hash takes 19 MiB.

use std::sync::Arc;
use std::time::Duration;

use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use gale_machine::blocking;
use tokio::sync::Semaphore;

use crate::{Code, Result};

const CHARACTERS: std::ops::RangeInclusive<usize> = 8..=1000;
const HASHES_AT_ONCE: usize = 2;
const WAIT_MAX: Duration = Duration::from_secs(10);

pub struct Passwords(Arc<Semaphore>);

impl Default for Passwords {
    fn default() -> Self {
        Self(Semaphore::new(HASHES_AT_ONCE).into())
    }
}

impl Passwords {
    pub async fn hash(&self, password: String) -> Result<String> {
        if !CHARACTERS.contains(&password.chars().count()) {
            return Err(Code::Invalid.because("a password must have from 8 to 1,000 characters"));
        }
        let hash = self.run(move || Argon2::default().hash_password(password.as_bytes())).await?;
        hash.map(|hash| hash.to_string()).map_err(|error| Code::Internal.because(error.to_string()))
    }

    /// It takes as long with no hash, so that the time does not tell who has an account.
    pub async fn matches(&self, password: String, hash: Option<String>) -> Result<bool> {
        self.run(move || match hash.and_then(|hash| PasswordHash::new(&hash).ok()) {
            Some(hash) => Argon2::default().verify_password(password.as_bytes(), &hash).is_ok(),
            None => {
                drop(std::hint::black_box(Argon2::default().hash_password(password.as_bytes())));
                false
            }
        })
        .await
    }

    async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
        let turn = tokio::time::timeout(WAIT_MAX, self.0.clone().acquire_owned()).await;
        let turn = turn.map_err(|_| Code::Unavailable.because("too many people are signing in"))?;
        Ok(blocking(move || (work(), drop(turn)).0).await)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_third_check_waits_10_seconds_and_is_refused() {
        let (passwords, began) = (Passwords::default(), tokio::time::Instant::now());
        let _first = passwords.0.try_acquire().unwrap();
        passwords.run(|| ()).await.unwrap();
        let _second = passwords.0.try_acquire().unwrap();
        assert_eq!(passwords.run(|| ()).await.unwrap_err().message, "too many people are signing in");
        assert_eq!(began.elapsed().as_secs(), 10);
    }
}
