//! Loads or generates the secret key, and encrypts stored secrets with it.

use std::{
    env::{self, VarError},
    fmt,
    fs::{self, File, OpenOptions},
    io::{self, Write},
    path::Path,
    str::FromStr,
    sync::Arc,
};

use aws_lc_rs::{
    aead::{Aad, CHACHA20_POLY1305, LessSafeKey, Nonce, UnboundKey},
    hmac,
};
use hex::FromHex;
use taskhold_protocol::{
    model::{PushConfig, TaskId, TenantId},
    trace::TraceContext,
};

use crate::store::{ConfigRow, Result, Store, StoreError};

const VARIABLE: &str = "TASKHOLD_SECRET_KEY";
const SALT_BYTES: usize = 24;

/// The key that encrypts the URL, token and credentials of each stored push config, and the signing
/// secrets of the tenants in the database.
///
/// It is written as 64 hex digits. While a key is being replaced, list several with commas between
/// them: the first encrypts, and any of them decrypts.
#[derive(Clone)]
pub struct SecretKey(Arc<[[u8; 32]]>);

/// The text is not a [`SecretKey`].
#[derive(Clone, Debug, thiserror::Error)]
#[error("a secret key is 64 hex digits; make one with `taskhold keygen`")]
#[non_exhaustive]
pub struct InvalidSecretKey;

impl SecretKey {
    /// A fresh random key.
    pub fn generate() -> Self {
        Self([random()].into())
    }

    /// The key as 64 hex digits.
    pub fn to_hex(&self) -> String {
        self.0.iter().map(hex::encode).collect::<Vec<_>>().join(",")
    }

    /// A key that encrypts as this one does, and also decrypts what `other` encrypted.
    pub fn or(self, other: Self) -> Self {
        Self([self.0, other.0].concat().into())
    }

    /// Only the key that encrypts.
    #[doc(hidden)]
    pub fn first(&self) -> Self {
        Self(self.0[..1].into())
    }

    /// Whether this decrypts all that `other` does.
    #[doc(hidden)]
    pub fn includes(&self, other: &Self) -> bool {
        other.0.iter().all(|key| self.0.contains(key))
    }

    /// Chooses the key for `store`: `given`, or else the one in the environment, or else the one in
    /// the store's key file, which is generated if it is missing. It fails if the key cannot
    /// decrypt a config that is already stored.
    #[doc(hidden)]
    pub async fn for_store(given: Option<Self>, store: &dyn Store) -> Result<Self> {
        // A store that keeps no push configs has nothing to encrypt.
        let Some(store) = store.push() else { return Ok(Self::generate()) };
        let sample = store.any_config().await?;
        let (key, source) = match (given, env::var(VARIABLE), store.key_file()) {
            (Some(key), ..) => (key, "the secret key".into()),
            (None, Ok(text), _) if !text.is_empty() => (parse(&text, VARIABLE)?, VARIABLE.into()),
            (None, Err(VarError::NotUnicode(_)), _) => {
                return Err(unusable(VARIABLE, InvalidSecretKey));
            }
            (None, _, Some(path)) => {
                let source = format!("the key file {}", path.display());
                let key = match fs::read_to_string(&path) {
                    Ok(text) => parse(&text, &source)?,
                    Err(error) if error.kind() != io::ErrorKind::NotFound => {
                        return Err(unusable(&source, error));
                    }
                    Err(_) if sample.is_some() => {
                        return Err(cannot_decrypt(&source, "is missing"));
                    }
                    Err(_) => Self::create(&path).map_err(|error| unusable(&source, error))?,
                };
                (key, source)
            }
            (None, _, None) => {
                return Err(StoreError::Setup(format!(
                    "this database needs {VARIABLE}, the same on every node, to encrypt the \
                     credentials of webhooks; {InvalidSecretKey}"
                )));
            }
        };
        match sample {
            Some(row) if key.open(&row).is_none() => {
                Err(cannot_decrypt(&source, "is the wrong key"))
            }
            _ => Ok(key),
        }
    }

    /// Generates a key and saves it at `path`. The file is complete and synced before this returns,
    /// so a crash cannot lose a key that has already encrypted something.
    fn create(path: &Path) -> io::Result<Self> {
        let (key, temporary) = (Self::generate(), path.with_added_extension("new"));
        let mut private = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut private, 0o600);
        _ = fs::remove_file(&temporary);
        let mut file = private.write(true).create_new(true).open(&temporary)?;
        writeln!(file, "{}", key.to_hex())?;
        file.sync_all()?;
        fs::rename(&temporary, path)?;
        if cfg!(unix) {
            File::open(path.with_file_name("."))?.sync_all()?;
        }
        Ok(key)
    }

    /// Encrypts a config, together with the trace that its deliveries belong to. The result can be
    /// decrypted only in a row with the same tenant, task and id.
    pub(super) fn seal(
        &self,
        config: &PushConfig,
        trace: Option<TraceContext>,
        tenant: &TenantId,
        task: &TaskId,
        id: &str,
    ) -> Vec<u8> {
        let text = serde_json::to_vec(&(config, trace)).expect("a config is plain data");
        self.encrypt(text, &[tenant, task, id])
    }

    /// Decrypts a config. Returns `None` if it was encrypted with another key, or has been tampered
    /// with.
    pub(super) fn open(&self, row: &ConfigRow) -> Option<PushConfig> {
        self.open_with_trace(row).map(|(config, _)| config)
    }

    pub(super) fn open_with_trace(
        &self,
        row: &ConfigRow,
    ) -> Option<(PushConfig, Option<TraceContext>)> {
        serde_json::from_slice(&self.decrypt(&row.sealed, &place_of(row))?).ok()
    }

    /// Encrypts `text`, so that it can be decrypted only with the same ids in `place`.
    #[doc(hidden)]
    pub fn encrypt(&self, mut text: Vec<u8>, place: &[&str]) -> Vec<u8> {
        let salt = random();
        let (key, nonce) = derive(&self.0[0], &salt);
        key.seal_in_place_append_tag(nonce, associated_data(place), &mut text)
            .expect("a secret is far smaller than the cipher's limit");
        [&salt[..], &text].concat()
    }

    #[doc(hidden)]
    pub fn decrypt(&self, sealed: &[u8], place: &[&str]) -> Option<Vec<u8>> {
        let (salt, text) = sealed.split_first_chunk()?;
        self.0.iter().find_map(|secret| {
            let ((key, nonce), mut text) = (derive(secret, salt), text.to_vec());
            let length = key.open_in_place(nonce, associated_data(place), &mut text).ok()?.len();
            text.truncate(length);
            Some(text)
        })
    }

    /// Encrypts `sealed` again with the first key. Returns `None` if that key already encrypted it,
    /// or if no key decrypts it.
    #[doc(hidden)]
    pub fn reseal(&self, sealed: &[u8], place: &[&str]) -> Option<Vec<u8>> {
        let text = Self(self.0[1..].into()).decrypt(sealed, place)?;
        Some(self.encrypt(text, place))
    }
}

/// The ids that bind an encrypted config to its row.
pub(super) fn place_of(row: &ConfigRow) -> [&str; 3] {
    [&row.destination.tenant, &row.task_id, &row.id]
}

/// Derives a key for a single encryption from a random salt, which makes a fixed nonce safe. Using
/// the secret key directly with random nonces would limit how many configs it can safely encrypt.
fn derive(secret: &[u8; 32], salt: &[u8; SALT_BYTES]) -> (LessSafeKey, Nonce) {
    let bytes = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret), salt);
    let key = UnboundKey::new(&CHACHA20_POLY1305, bytes.as_ref()).expect("both have 32 bytes");
    (LessSafeKey::new(key), Nonce::assume_unique_for_key([0; 12]))
}

/// No id contains a NUL, so different places always give different text.
fn associated_data(place: &[&str]) -> Aad<String> {
    Aad::from(place.join("\0"))
}

fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system should give random bytes");
    bytes
}

fn parse(text: &str, source: &str) -> Result<SecretKey> {
    text.parse().map_err(|error| unusable(source, error))
}

fn unusable(source: &str, cause: impl fmt::Display) -> StoreError {
    StoreError::Setup(format!("cannot use {source}: {cause}"))
}

fn cannot_decrypt(source: &str, problem: &str) -> StoreError {
    StoreError::Setup(format!(
        "the database holds encrypted push configs, and {source} {problem}; set {VARIABLE} to the \
         key that they were stored with or, if it is lost, drop them with: DELETE FROM push_configs"
    ))
}

impl FromStr for SecretKey {
    type Err = InvalidSecretKey;

    fn from_str(text: &str) -> std::result::Result<Self, InvalidSecretKey> {
        let keys = text.split(',').map(|key| FromHex::from_hex(key.trim()).ok());
        keys.collect::<Option<_>>().map(Self).ok_or(InvalidSecretKey)
    }
}

impl fmt::Debug for SecretKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SecretKey").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use taskhold_protocol::model::Dialect;

    use super::*;
    use crate::store::{Destination, Progress};

    #[test]
    fn a_config_opens_only_untouched_in_its_own_row_with_its_own_key() {
        let key = SecretKey::generate();
        let config = serde_json::from_str(r#"{"url": "https://a.example", "token": "t"}"#).unwrap();
        let row = ConfigRow {
            due_at: None,
            task_id: "task".into(),
            id: "id".into(),
            destination: Destination { tenant: "tenant".into(), host: String::new() },
            dialect: Dialect::V1_0,
            sealed: key.seal(&config, None, &"tenant".into(), &"task".into(), "id"),
            progress: Progress::default(),
        };
        assert_eq!(key.to_hex().parse::<SecretKey>().unwrap().open(&row), Some(config));
        assert_eq!(SecretKey::generate().open(&row), None);

        let changes: [fn(&mut ConfigRow); 6] = [
            |row| row.destination.tenant = "other".into(),
            |row| row.task_id = "other".into(),
            |row| row.id = "other".into(),
            |row| row.sealed[0] ^= 1,
            |row| row.sealed[SALT_BYTES] ^= 1,
            |row| row.sealed.truncate(3),
        ];
        for change in changes {
            let mut row = row.clone();
            change(&mut row);
            assert_eq!(key.open(&row), None);
        }
    }
}
