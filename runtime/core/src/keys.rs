//! The keys with which each role signs what it stores (P7).
//!
//! A key file holds one key a line. The first signs; the others only verify what was signed before
//! a rotation. With HMAC both roles share one file. With Ed25519 each has its own secret and the
//! other's public key, so neither can sign as the other.

mod rotation;

use std::str::FromStr;

use aws_lc_rs::signature::Ed25519KeyPair;
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD as BASE64};
use ed25519_dalek::{SigningKey, VerifyingKey};
use hmac::{Hmac, KeyInit, Mac};
use secrecy::{ExposeSecret, SecretBox, SecretString};
use serde::{Deserialize, Serialize};
use sha2::Sha256;
use strum::{Display, IntoStaticStr};

pub use self::rotation::{KeyFile, KeyStatus};
use crate::digest::Digest;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Role {
    Gate,
    Executor,
}

impl Role {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

pub struct Key {
    id: String,
    material: Material,
    status: KeyStatus,
}

enum Material {
    Hmac(SecretBox<[u8; 32]>),
    /// AWS-LC signs in under half the time, and only dalek can verify strictly. The pair is missing
    /// only where there was no memory for it.
    Ed25519Secret(Box<SigningKey>, Option<Ed25519KeyPair>),
    Ed25519Public(Box<VerifyingKey>),
}

#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error(
        "line {0} is not a key; a key is `hmac-sha256`, `ed25519-secret` or `ed25519-public`, \
         a space, and 32 bytes in URL-safe base64"
    )]
    Malformed(usize),
    #[error("it holds no key")]
    Empty,
}

impl Key {
    pub fn hmac(random: [u8; 32]) -> Self {
        Self::new(Material::Hmac(SecretBox::new(Box::new(random))))
    }

    pub fn ed25519(random: [u8; 32]) -> Self {
        let pair = Ed25519KeyPair::from_seed_unchecked(&random).ok();
        Self::new(Material::Ed25519Secret(Box::new(SigningKey::from_bytes(&random)), pair))
    }

    fn new(material: Material) -> Self {
        let named_by = match &material {
            Material::Hmac(secret) => *secret.expose_secret(),
            Material::Ed25519Secret(secret, _) => secret.verifying_key().to_bytes(),
            Material::Ed25519Public(public) => public.to_bytes(),
        };
        let id = hex::encode(&Digest::of_parts(&[b"writgate key id", &named_by]).as_bytes()[..6]);
        Self { id, material, status: KeyStatus::Active }
    }

    pub fn parse_file(text: &str) -> Result<Vec<Self>, KeyError> {
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..);
        let keys: Vec<_> = lines
            .filter(|(line, _)| !line.is_empty() && !line.starts_with('#'))
            .map(|(line, number)| Self::parse_line(line).ok_or(KeyError::Malformed(number)))
            .collect::<Result<_, _>>()?;
        if keys.is_empty() { Err(KeyError::Empty) } else { Ok(keys) }
    }

    fn parse_line(line: &str) -> Option<Self> {
        let (status, line) = KeyStatus::split_off(line);
        let (kind, encoded) = line.split_once(' ')?;
        let bytes = BASE64.decode(encoded.trim()).ok()?.try_into().ok()?;
        let key = match kind {
            "hmac-sha256" => Self::hmac(bytes),
            "ed25519-secret" => Self::ed25519(bytes),
            "ed25519-public" => {
                let public = VerifyingKey::from_bytes(&bytes).ok()?;
                Self::new(Material::Ed25519Public(Box::new(public)))
            }
            _ => return None,
        };
        Some(Self { status, ..key })
    }

    /// The key as a line of a key file.
    pub fn to_line(&self) -> SecretString {
        let (kind, bytes) = match &self.material {
            Material::Hmac(secret) => ("hmac-sha256", *secret.expose_secret()),
            Material::Ed25519Secret(secret, _) => ("ed25519-secret", secret.to_bytes()),
            Material::Ed25519Public(public) => ("ed25519-public", public.to_bytes()),
        };
        format!("{}{kind} {}\n", self.status.prefix(), BASE64.encode(bytes)).into()
    }

    /// The half that verifies and cannot sign. An HMAC key has none.
    pub fn public(&self) -> Option<Self> {
        let public = match &self.material {
            Material::Hmac(_) => return None,
            Material::Ed25519Secret(secret, _) => secret.verifying_key(),
            Material::Ed25519Public(public) => **public,
        };
        Some(Self { status: self.status, ..Self::new(Material::Ed25519Public(Box::new(public))) })
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    fn is_secret(&self) -> bool {
        !matches!(self.material, Material::Ed25519Public(_))
    }

    fn sign(&self, message: &[u8]) -> Option<Vec<u8>> {
        match &self.material {
            Material::Hmac(secret) => Some(mac(secret, message)?.finalize().into_bytes().to_vec()),
            Material::Ed25519Secret(_, pair) => {
                Some(pair.as_ref()?.try_sign(message).ok()?.as_ref().into())
            }
            Material::Ed25519Public(_) => None,
        }
    }

    fn verifies(&self, message: &[u8], signature: &[u8]) -> bool {
        let public = match &self.material {
            Material::Hmac(secret) => {
                return mac(secret, message).is_some_and(|mac| mac.verify_slice(signature).is_ok());
            }
            // Signing gives the same bytes each time, and takes a quarter as long as verifying. The
            // digests keep the time of the comparison from telling anything of the right signature.
            Material::Ed25519Secret(..) => {
                return self.sign(message).map(Digest::of) == Some(Digest::of(signature));
            }
            Material::Ed25519Public(public) => public,
        };
        ed25519_dalek::Signature::from_slice(signature)
            .is_ok_and(|signature| public.verify_strict(message, &signature).is_ok())
    }
}

fn mac(secret: &SecretBox<[u8; 32]>, message: &[u8]) -> Option<Hmac<Sha256>> {
    Some(Hmac::new_from_slice(secret.expose_secret()).ok()?.chain_update(message))
}

/// Written as the key's id, a dot, and the signature in URL-safe base64.
#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
#[display("{key_id}.{}", BASE64.encode(bytes))]
pub struct Signature {
    key_id: String,
    bytes: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SignatureError {
    #[error("this process holds no signing key of the {0} role")]
    NoSigningKey(Role),
    #[error("its signature is malformed")]
    Malformed,
    #[error("it is signed with key {key_id}, which is not a key of the {role} role")]
    UnknownKey { role: Role, key_id: String },
    #[error("its signature does not match")]
    Mismatch,
    #[error("it is signed with key {0}, which is retired")]
    Retired(String),
}

impl Signature {
    pub fn key_id(&self) -> &str {
        &self.key_id
    }

    pub fn is_hmac(&self) -> bool {
        self.bytes.len() != ed25519_dalek::SIGNATURE_LENGTH
    }
}

impl FromStr for Signature {
    type Err = SignatureError;

    fn from_str(text: &str) -> Result<Self, SignatureError> {
        let (key_id, encoded) = text.split_once('.').ok_or(SignatureError::Malformed)?;
        if key_id.len() != 12 || !key_id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(SignatureError::Malformed);
        }
        let bytes = BASE64.decode(encoded).map_err(|_| SignatureError::Malformed)?;
        Ok(Self { key_id: key_id.into(), bytes })
    }
}

crate::serde_as_text!(Signature);

/// The keys that one process holds for each role. By default it holds none.
#[derive(Default)]
pub struct Keyring {
    gate: Vec<Key>,
    executor: Vec<Key>,
}

impl Keyring {
    pub fn new(gate: Vec<Key>, executor: Vec<Key>) -> Self {
        Self { gate, executor }
    }

    fn keys(&self, role: Role) -> &[Key] {
        match role {
            Role::Gate => &self.gate,
            Role::Executor => &self.executor,
        }
    }

    pub fn retired_ids(&self) -> Vec<String> {
        let keys = self.gate.iter().chain(&self.executor);
        keys.filter(|key| key.status == KeyStatus::Retired).map(|key| key.id.clone()).collect()
    }

    pub fn can_sign(&self, role: Role) -> bool {
        current(self.keys(role)).is_some_and(Key::is_secret)
    }

    /// The role as which a command signs: the gate, or else the executor.
    pub fn signer(&self) -> Role {
        if self.can_sign(Role::Gate) { Role::Gate } else { Role::Executor }
    }

    /// `purpose` says what kind of thing the parts are, so that a signature on one kind is
    /// worthless on another.
    pub fn sign(
        &self,
        role: Role,
        purpose: &str,
        parts: &[&[u8]],
    ) -> Result<Signature, SignatureError> {
        let key = current(self.keys(role)).ok_or(SignatureError::NoSigningKey(role))?;
        let bytes = key.sign(message(role, key, purpose, parts).as_bytes());
        Ok(Signature {
            key_id: key.id.clone(),
            bytes: bytes.ok_or(SignatureError::NoSigningKey(role))?,
        })
    }

    /// Refuses a retired key. Use it for whatever can lead to a write.
    pub fn verify(
        &self,
        role: Role,
        purpose: &str,
        parts: &[&[u8]],
        signature: &Signature,
    ) -> Result<(), SignatureError> {
        match self.verify_record(role, purpose, parts, signature)? {
            KeyStatus::Retired => Err(SignatureError::Retired(signature.key_id.clone())),
            KeyStatus::Active | KeyStatus::Next => Ok(()),
        }
    }

    /// Also accepts a retired key. Use it only for records of the past, such as the audit log.
    pub fn verify_record(
        &self,
        role: Role,
        purpose: &str,
        parts: &[&[u8]],
        signature: &Signature,
    ) -> Result<KeyStatus, SignatureError> {
        let key = self.keys(role).iter().find(|key| key.id == signature.key_id);
        let key = key
            .ok_or_else(|| SignatureError::UnknownKey { role, key_id: signature.key_id.clone() })?;
        if key.verifies(message(role, key, purpose, parts).as_bytes(), &signature.bytes) {
            Ok(key.status)
        } else {
            Err(SignatureError::Mismatch)
        }
    }
}

/// The key that signs.
fn current(keys: &[Key]) -> Option<&Key> {
    keys.iter().find(|key| key.status == KeyStatus::Active)
}

fn message(role: Role, key: &Key, purpose: &str, parts: &[&[u8]]) -> Digest {
    let content = Digest::of_parts(parts);
    let header = ["writgate", role.as_str(), &key.id, purpose].map(str::as_bytes);
    Digest::of_parts(&[header[0], header[1], header[2], header[3], content.as_bytes()])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signature_holds_only_for_its_role_purpose_and_bytes() {
        for key in [Key::hmac, Key::ed25519] {
            let keys = Keyring::new(vec![key([1; 32])], vec![key([1; 32])]);
            let signature = keys.sign(Role::Gate, "vote", &[b"ab", b"c"]).unwrap();
            let check =
                |role, purpose, parts: &[&[u8]]| keys.verify(role, purpose, parts, &signature);
            assert_eq!(check(Role::Gate, "vote", &[b"ab", b"c"]), Ok(()));
            assert!(check(Role::Executor, "vote", &[b"ab", b"c"]).is_err());
            assert!(check(Role::Gate, "grant", &[b"ab", b"c"]).is_err());
            assert!(check(Role::Gate, "vote", &[b"a", b"bc"]).is_err());
        }
    }

    #[test]
    fn a_public_key_verifies_and_cannot_sign() {
        let secret = Key::ed25519([2; 32]);
        let public = Key::parse_file(secret.public().unwrap().to_line().expose_secret()).unwrap();
        let (gate, executor) = (Keyring::new(vec![secret], vec![]), Keyring::new(public, vec![]));
        let signature = gate.sign(Role::Gate, "grant", &[b"x"]).unwrap();
        assert_eq!(executor.verify(Role::Gate, "grant", &[b"x"], &signature), Ok(()));
        assert_eq!(
            executor.sign(Role::Gate, "grant", &[b"x"]),
            Err(SignatureError::NoSigningKey(Role::Gate))
        );
    }

    /// A role checks its own signatures by making them again, also those that release 0.1.0 made with dalek.
    #[test]
    fn both_libraries_make_the_same_signature() {
        for seed in (0..50).map(|each: u8| *Digest::of([each]).as_bytes()) {
            let of_dalek = ed25519_dalek::Signer::sign(&SigningKey::from_bytes(&seed), b"x");
            assert_eq!(Key::ed25519(seed).sign(b"x").unwrap(), of_dalek.to_bytes());
        }
    }

    #[test]
    fn a_key_file_names_its_first_bad_line() {
        let good = Key::hmac([3; 32]).to_line();
        let text =
            format!("\u{feff}# current\r\n{}\r\nhmac-sha256 short\n", good.expose_secret().trim());
        assert!(matches!(Key::parse_file(&text), Err(KeyError::Malformed(3))));
        assert!(matches!(Key::parse_file("\n"), Err(KeyError::Empty)));
    }
}
