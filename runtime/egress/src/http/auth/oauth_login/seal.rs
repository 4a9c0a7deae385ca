//! Encrypts what is kept of a login outside the executor, with AES-256-GCM.
//!
//! Invariant (P1, P7): the key is one of the executor's credentials, and a text opens only for the
//! purpose, connection, person and settings that it was sealed for.

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use base64::prelude::*;
use secrecy::{ExposeSecret, zeroize::Zeroizing};
use serde::{Serialize, de::DeserializeOwned};
use writgate_core::{code::Code, digest::Digest, link::LoginKey, value::Failure};

use crate::credentials::{Credentials, TOKEN_KEY};

const MIN_KEY_CHARS: usize = 32;

pub(crate) struct Seal {
    /// One for each line of the file. The first seals, and the others open what they sealed earlier.
    keys: Vec<RandomizedNonceKey>,
    context: Digest,
}

fn unusable(code: Code, fault: &str) -> Failure {
    let message = format!(
        "the credential `{TOKEN_KEY}`, which encrypts logins, {fault}; every executor needs the same \
         one, as from `openssl rand -hex 32`"
    );
    Failure::new(code, message)
}

pub(crate) fn keys(credentials: &Credentials) -> Result<Vec<RandomizedNonceKey>, Failure> {
    let file = credentials.read(&TOKEN_KEY.parse()?).map_err(|failure| match failure.code {
        Code::CredentialMissing => unusable(failure.code, "is missing"),
        _ => failure,
    })?;
    let lines = file.expose_secret().lines().map(str::trim).filter(|line| !line.is_empty());
    let keys = lines.map(|line| {
        let bytes = Digest::of_parts(&[b"writgate token key", line.as_bytes()]);
        let key = RandomizedNonceKey::new(&AES_256_GCM, bytes.as_bytes()).ok();
        key.filter(|_| line.len() >= MIN_KEY_CHARS)
    });
    keys.collect::<Option<_>>().ok_or_else(|| {
        unusable(Code::CredentialInvalid, &format!("has fewer than {MIN_KEY_CHARS} characters"))
    })
}

impl Seal {
    pub(super) fn new(
        credentials: &Credentials,
        purpose: &str,
        key: &LoginKey,
        settings: Digest,
    ) -> Result<Self, Failure> {
        let person = key.person.as_deref().unwrap_or_default();
        let [purpose, connection, person] = [purpose, &key.connection, person].map(str::as_bytes);
        let context = Digest::of_parts(&[purpose, connection, person, settings.as_bytes()]);
        Ok(Self { keys: keys(credentials)?, context })
    }

    pub(super) fn close(&self, value: &impl Serialize) -> Result<String, Failure> {
        let close = || {
            let mut bytes = serde_json::to_vec(value).ok()?;
            let context = Aad::from(self.context.as_bytes());
            let nonce = self.keys.first()?.seal_in_place_append_tag(context, &mut bytes).ok()?;
            Some(BASE64_URL_SAFE_NO_PAD.encode([&nonce.as_ref()[..], &bytes].concat()))
        };
        close().ok_or_else(|| unusable(Code::CredentialInvalid, "cannot be used"))
    }

    pub(super) fn open<T: DeserializeOwned>(&self, sealed: &str) -> Option<T> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(sealed).ok()?;
        let (nonce, text) = bytes.split_first_chunk::<NONCE_LEN>()?;
        self.keys.iter().find_map(|key| {
            let (mut text, context) = (Zeroizing::new(text.to_vec()), self.context.as_bytes());
            let plain =
                key.open_in_place(Nonce::from(nonce), Aad::from(context), &mut text).ok()?;
            serde_json::from_slice(plain).ok()
        })
    }
}
