//! An issuer's public keys: fetched when first needed, and again as they age or rotate.

use std::{collections::HashSet, error::Error as StdError, sync::Arc, time::Duration};

use jsonwebtoken::{
    Algorithm, AlgorithmFamily, DecodingKey, Header,
    jwk::{Jwk, PublicKeyUse},
};
use parking_lot::RwLock;
use serde::Deserialize;
use serde_json::Value;
use taskhold_client::outbound;
use taskhold_core::auth::is_loopback;
use taskhold_protocol::model::Error;
use tokio::{
    sync::Mutex,
    time::{Instant, sleep_until},
};
use url::Url;

/// The least time between fetches, so that made-up key ids cannot be used to flood the issuer.
const MIN_FETCH_INTERVAL: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_secs(30);
/// How long fetched keys stay usable if their issuer cannot be reached.
const MAX_KEY_AGE: Duration = Duration::from_secs(24 * 3600);
const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_SET_BYTES: usize = 1 << 20;
/// How many tokens a key remembers. Past that, it forgets them all and starts again.
const MAX_VERIFIED: usize = 50_000;

pub(super) struct Jwks {
    url: String,
    cache: RwLock<Cache>,
    /// When the last fetch began. The lock is held for as long as a fetch runs.
    last_fetch: Arc<Mutex<Option<Instant>>>,
}

struct Cache {
    keys: Vec<Arc<PublicKey>>,
    stale_at: Instant,
    expires_at: Instant,
    is_failing: bool,
}

pub(super) struct PublicKey {
    id: Option<String>,
    algorithm: Option<Algorithm>,
    pub key: DecodingKey,
    /// The tokens that have passed with this key. Checking a signature costs as much as a send, and
    /// a client uses one token many times. Each fetch makes new keys, which remember nothing.
    verified: RwLock<HashSet<TokenHash>>,
}

pub(super) type TokenHash = [u8; 32];

impl Jwks {
    pub(super) fn new(url: String) -> Arc<Self> {
        let now = Instant::now();
        let cache = Cache { keys: Vec::new(), stale_at: now, expires_at: now, is_failing: false };
        Arc::new(Self { url, cache: cache.into(), last_fetch: Arc::default() })
    }

    /// The URL, if it uses https or is on loopback. Anyone who could alter the keys in transit
    /// could forge a token for any caller.
    pub(super) fn secure_url(&self) -> Option<Url> {
        Url::parse(&self.url).ok().filter(|url| match url.scheme() {
            "http" => url.host_str().is_some_and(is_loopback),
            scheme => scheme == "https",
        })
    }

    /// The keys that may have signed a token with this header. Fetched keys are refreshed once they
    /// are older than `lifetime`.
    pub(super) async fn keys_for(
        self: &Arc<Self>,
        header: &Header,
        lifetime: Duration,
    ) -> Result<Vec<Arc<PublicKey>>, Error> {
        let keys = self.cache.read().keys_for(header);
        let is_fresh = Instant::now() < self.cache.read().stale_at;
        // One caller waits for a routine refresh, and the rest go on with the keys at hand.
        if !keys.is_empty() && (is_fresh || self.last_fetch.try_lock().is_err()) {
            return Ok(keys);
        }
        self.refresh(lifetime).await;
        let cache = self.cache.read();
        match cache.keys_for(header) {
            keys if keys.is_empty() && cache.is_failing => Err(Error::Unavailable),
            keys => Ok(keys),
        }
    }

    /// Waits for a fetch that began after this call. Callers that wait at the same time share one.
    async fn refresh(self: &Arc<Self>, lifetime: Duration) {
        let asked = Instant::now();
        let mut last_fetch = self.last_fetch.clone().lock_owned().await;
        if last_fetch.is_some_and(|began| began >= asked) {
            return;
        }
        // The fetch is spawned, so that a caller who disconnects does not cancel it for the others.
        let this = self.clone();
        let fetch = tokio::spawn(async move {
            sleep_until(last_fetch.map_or(asked, |began| began + MIN_FETCH_INTERVAL)).await;
            *last_fetch = Some(Instant::now());
            let fetched = this.fetch().await;
            let (mut cache, now) = (this.cache.write(), Instant::now());
            match fetched {
                Ok(keys) => {
                    let stale_at = now + lifetime.min(MAX_KEY_AGE);
                    *cache =
                        Cache { keys, stale_at, expires_at: now + MAX_KEY_AGE, is_failing: false };
                }
                Err(error) => {
                    tracing::warn!(error = &*error as &dyn StdError, "could not fetch a JWKS");
                    (cache.stale_at, cache.is_failing) = (now + RETRY_AFTER.min(lifetime), true);
                }
            }
        });
        _ = fetch.await;
    }

    async fn fetch(&self) -> Result<Vec<Arc<PublicKey>>, Box<dyn StdError + Send + Sync>> {
        /// Each key is parsed separately, so that a key of an unknown kind does not fail the whole
        /// set.
        #[derive(Deserialize)]
        struct Set {
            keys: Vec<Value>,
        }

        let url = self.secure_url().ok_or("the URL is not https")?;
        let sent = outbound::client(&url).get(url).timeout(TIMEOUT).send().await;
        // The URL may contain a secret, so it is removed from errors.
        let mut response = sent.map_err(reqwest::Error::without_url)?;
        if !response.status().is_success() {
            return Err(format!("the issuer answered {}", response.status()).into());
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_SET_BYTES {
                return Err("the key set is larger than 1 MiB".into());
            }
        }
        let Set { keys } = serde_json::from_slice(&body)?;
        Ok(keys.into_iter().filter_map(PublicKey::read).map(Arc::new).collect())
    }
}

impl Cache {
    fn keys_for(&self, header: &Header) -> Vec<Arc<PublicKey>> {
        let is_unexpired = Instant::now() < self.expires_at;
        self.keys.iter().filter(|key| is_unexpired && key.matches_header(header)).cloned().collect()
    }
}

impl PublicKey {
    /// Returns `None` unless the JSON is a public key that is meant for signatures.
    fn read(json: Value) -> Option<Self> {
        let jwk: Jwk = serde_json::from_value(json).ok()?;
        let key = DecodingKey::from_jwk(&jwk).ok()?;
        let algorithm = jwk.common.key_algorithm.map(Algorithm::try_from).transpose().ok()?;
        let signs = matches!(jwk.common.public_key_use, None | Some(PublicKeyUse::Signature));
        let is_public = key.family() != AlgorithmFamily::Hmac;
        let (id, verified) = (jwk.common.key_id, RwLock::default());
        (signs && is_public).then_some(Self { id, algorithm, key, verified })
    }

    pub(super) fn has_verified(&self, token: &TokenHash) -> bool {
        self.verified.read().contains(token)
    }

    pub(super) fn remember(&self, token: TokenHash) {
        let mut verified = self.verified.write();
        if verified.len() >= MAX_VERIFIED {
            verified.clear();
        }
        verified.insert(token);
    }

    fn matches_header(&self, header: &Header) -> bool {
        (header.kid.is_none() || header.kid == self.id)
            && self.key.family() == header.alg.family()
            && self.algorithm.is_none_or(|algorithm| algorithm == header.alg)
    }
}
