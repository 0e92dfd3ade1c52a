//! Signs agent cards. A signature is a JSON Web Signature with a detached payload, which is the
//! card's canonical JSON (RFC 8785).

use std::collections::HashMap;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jsonwebtoken::{Algorithm, EncodingKey, crypto};
use parking_lot::Mutex;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use taskhold_protocol::model::{AgentCard, CardSignature};

/// The cache of signatures is cleared when it reaches this size.
const MAX_CACHED: usize = 4096;

pub struct Signer {
    key: EncodingKey,
    algorithm: Algorithm,
    /// A hash of the key and its id.
    pub(super) fingerprint: [u8; 32],
    /// The protected header, in base64url.
    header: String,
    /// Cached signatures, by the hash of their card. Canonicalizing and signing are slow, and anyone
    /// may ask for a card.
    cache: Mutex<HashMap<[u8; 32], Vec<CardSignature>>>,
}

impl Signer {
    /// Reads a private key in PEM format. The kind of key decides the algorithm.
    pub fn new(pem: &[u8], key_id: &str) -> Result<Self, String> {
        if key_id.is_empty() {
            return Err("the key that signs cards needs an id".into());
        }
        let readings = [
            (EncodingKey::from_ec_pem(pem), Algorithm::ES256),
            (EncodingKey::from_ec_pem(pem), Algorithm::ES384),
            (EncodingKey::from_ed_pem(pem), Algorithm::EdDSA),
            (EncodingKey::from_rsa_pem(pem), Algorithm::RS256),
        ];
        let (key, algorithm) = (readings.into_iter())
            .filter_map(|(key, algorithm)| Some((key.ok()?, algorithm)))
            .find(|(key, algorithm)| crypto::sign(b"", key, *algorithm).is_ok())
            .ok_or(
                "the key that signs cards must be a private P-256, P-384, Ed25519 or RSA key in \
                 PKCS #8 PEM; `openssl genpkey -algorithm ed25519` makes one",
            )?;
        let header = json!({ "alg": algorithm, "typ": "JOSE", "kid": key_id });
        let header = URL_SAFE_NO_PAD.encode(header.to_string());
        let fingerprint = Sha256::new().chain_update(&header).chain_update(pem).finalize().into();
        Ok(Self { key, algorithm, fingerprint, header, cache: Mutex::default() })
    }

    pub(super) fn sign(&self, card: &AgentCard) -> Vec<CardSignature> {
        let hash = Sha256::digest(serde_json::to_vec(card).expect("a card is plain data"));
        let mut cache = self.cache.lock();
        if cache.len() >= MAX_CACHED {
            cache.clear();
        }
        cache.entry(hash.into()).or_insert_with(|| self.signatures(card)).clone()
    }

    /// Before signing, the specification keeps required fields that are empty, but the official
    /// Python SDK drops all empty fields. If that makes a difference for this card, both forms are
    /// signed. A client needs only one of the signatures to be valid.
    fn signatures(&self, card: &AgentCard) -> Vec<CardSignature> {
        let specified = json!(AgentCard { signatures: Vec::new(), ..card.clone() });
        let pruned = without_empties(&specified).filter(|pruned| *pruned != specified);
        [specified].iter().chain(&pruned).map(|payload| self.signature(payload)).collect()
    }

    fn signature(&self, payload: &Value) -> CardSignature {
        let payload = serde_json_canonicalizer::to_vec(payload).expect("a card is plain data");
        let input = format!("{}.{}", self.header, URL_SAFE_NO_PAD.encode(payload));
        let signature =
            crypto::sign(input.as_bytes(), &self.key, self.algorithm).expect("the key was tried");
        CardSignature { protected: self.header.clone(), signature }
    }
}

/// Drops nulls, empty strings, and the arrays and objects that have nothing else in them.
fn without_empties(value: &Value) -> Option<Value> {
    let pruned = match value {
        Value::Array(items) => items.iter().filter_map(without_empties).collect(),
        Value::Object(fields) => {
            fields.iter().filter_map(|(name, it)| Some((name, without_empties(it)?))).collect()
        }
        scalar => scalar.clone(),
    };
    (![json!(null), json!(""), json!([]), json!({})].contains(&pruned)).then_some(pruned)
}
