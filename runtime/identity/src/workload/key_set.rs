//! The keys that an issuer publishes: a JWK set (RFC 7517), which a SPIFFE bundle is too.

use std::{sync::Arc, time::Duration};

use jsonwebtoken::{
    AlgorithmFamily, DecodingKey, Header,
    jwk::{Jwk, KeyAlgorithm, KeyOperations, PublicKeyUse},
};
use serde::Deserialize;
use serde_json::Value;

pub(super) struct KeySet {
    pub keys: Arc<[Key]>,
    /// How soon a SPIFFE bundle asks to be fetched again.
    pub refresh_hint: Option<Duration>,
}

pub(super) struct Key {
    id: Option<String>,
    algorithm: Option<KeyAlgorithm>,
    pub decoding: DecodingKey,
}

impl KeySet {
    /// Keys of other kinds and uses are passed over, as RFC 7517 asks. An empty set withdraws all.
    pub(super) fn read(set: &Value, issuer: &str) -> Result<Self, String> {
        let listed = set["keys"].as_array().ok_or(r#"a key set is JSON like {"keys": […]}"#)?;
        let keys: Arc<[Key]> = listed.iter().filter_map(Key::read).collect();
        if keys.is_empty() && !listed.is_empty() {
            tracing::warn!(issuer, "none of an issuer's keys is a public key for signing tokens");
        }
        let hint = set["spiffe_refresh_hint"].as_u64().filter(|seconds| *seconds > 0);
        Ok(Self { keys, refresh_hint: hint.map(Duration::from_secs) })
    }
}

impl Key {
    fn read(listed: &Value) -> Option<Self> {
        let jwk = Jwk::deserialize(listed).ok()?;
        let (decoding, about) = (DecodingKey::from_jwk(&jwk).ok()?, jwk.common);
        let signs_tokens = match &about.public_key_use {
            Some(PublicKeyUse::Signature) => true,
            // A SPIFFE bundle also holds `x509-svid` keys, which sign only certificates.
            Some(PublicKeyUse::Other(purpose)) => purpose == "jwt-svid",
            Some(PublicKeyUse::Encryption) => false,
            None => about.key_operations.as_ref().is_none_or(|all| {
                all.iter().any(|each| matches!(each, KeyOperations::Verify | KeyOperations::Sign))
            }),
        };
        let key = Self { id: about.key_id, algorithm: about.key_algorithm, decoding };
        (signs_tokens && key.decoding.family() != AlgorithmFamily::Hmac).then_some(key)
    }

    pub(super) fn may_have_signed(&self, header: &Header) -> bool {
        self.decoding.family() == header.alg.family()
            && self.algorithm.is_none_or(|only| only == header.alg.into())
            && (header.kid.is_none() || self.id.is_none() || self.id == header.kid)
    }
}
