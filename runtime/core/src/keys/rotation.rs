//! How a key file changes when its key is replaced.
//!
//! Invariant: no step removes a key, so whatever was signed stays verifiable.

use secrecy::{ExposeSecret, SecretString};

use super::{Key, KeyError, Material, current};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyStatus {
    /// Verifies but does not sign yet, so that every process can learn it first.
    Next,
    /// The first such key of a file signs.
    Active,
    /// Vouches for the audit log and for outcomes, and for nothing that can lead to a write.
    Retired,
}

impl KeyStatus {
    /// What the key's line in its file starts with.
    pub(super) fn prefix(self) -> &'static str {
        match self {
            Self::Next => "next ",
            Self::Active => "",
            Self::Retired => "retired ",
        }
    }

    pub(super) fn split_off(line: &str) -> (Self, &str) {
        let marked = |status: Self| Some((status, line.strip_prefix(status.prefix())?.trim()));
        marked(Self::Next).or_else(|| marked(Self::Retired)).unwrap_or((Self::Active, line))
    }
}

/// One role's keys, as secrets or as public halves.
pub struct KeyFile(Vec<Key>);

impl KeyFile {
    pub fn parse(text: &str) -> Result<Self, KeyError> {
        Key::parse_file(text).map(Self)
    }

    pub fn to_text(&self) -> SecretString {
        let lines: Vec<_> = self.0.iter().map(Key::to_line).collect();
        lines.iter().map(ExposeSecret::expose_secret).collect::<String>().into()
    }

    /// The file for those who only verify. HMAC keys have no public half, and are left out.
    pub fn public(&self) -> Self {
        Self(self.0.iter().filter_map(Key::public).collect())
    }

    /// Adds a key of the current one's kind that does not sign yet, unless there is one. Gives its id.
    pub fn stage(&mut self, random: [u8; 32]) -> String {
        if let Some(staged) = self.0.iter().find(|key| key.status == KeyStatus::Next) {
            return staged.id.clone();
        }
        let key = match current(&self.0).or(self.0.first()).map(|key| &key.material) {
            Some(Material::Hmac(_)) => Key::hmac(random),
            _ => Key::ed25519(random),
        };
        let id = key.id.clone();
        self.0.push(Key { status: KeyStatus::Next, ..key });
        id
    }

    /// Makes the staged key the one that signs. Of the others, only what verifies is kept.
    pub fn promote(&mut self) {
        let Some(place) = self.0.iter().position(|key| key.status == KeyStatus::Next) else {
            return;
        };
        let promoted = Key { status: KeyStatus::Active, ..self.0.remove(place) };
        let earlier = self.0.drain(..).map(|key| key.public().unwrap_or(key));
        self.0 = std::iter::once(promoted).chain(earlier).collect();
    }

    /// Retires every key that signed before the current one, and gives their ids.
    pub fn retire(&mut self) -> Vec<String> {
        let earlier = self.0.iter_mut().filter(|key| key.status == KeyStatus::Active).skip(1);
        earlier
            .map(|key| {
                key.status = KeyStatus::Retired;
                key.id.clone()
            })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::keys::{Keyring, Role, SignatureError};

    /// As a process that reads the file now would have it.
    fn load(file: &KeyFile) -> Keyring {
        Keyring::new(Key::parse_file(file.to_text().expose_secret()).unwrap(), Vec::new())
    }

    #[test]
    fn processes_one_step_apart_accept_each_other_and_a_retired_key_only_vouches_for_records() {
        let sign = |keys: &Keyring| keys.sign(Role::Gate, "grant", &[]).unwrap();
        let verify =
            |keys: &Keyring, signature: &_| keys.verify(Role::Gate, "grant", &[], signature);
        for first in [Key::hmac, Key::ed25519] {
            let mut file = KeyFile(vec![first([1; 32])]);
            let before = load(&file);
            let next = file.stage([2; 32]);
            assert_eq!(file.stage([3; 32]), next);
            let staged = load(&file);
            file.promote();
            let after = load(&file);
            assert_eq!(sign(&after).key_id(), next);
            for (one, other) in [(&before, &staged), (&staged, &after)] {
                assert_eq!(verify(one, &sign(other)), Ok(()));
                assert_eq!(verify(other, &sign(one)), Ok(()));
            }

            let old = sign(&before);
            assert_eq!(file.retire(), [old.key_id()]);
            let retired = load(&file);
            assert_eq!(verify(&retired, &old), Err(SignatureError::Retired(old.key_id().into())));
            assert!(retired.verify_record(Role::Gate, "grant", &[], &old).is_ok());
            assert_eq!(verify(&retired, &sign(&after)), Ok(()));
        }
    }

    #[test]
    fn a_replaced_ed25519_secret_is_not_kept() {
        let mut file = KeyFile(vec![Key::ed25519([1; 32])]);
        file.stage([2; 32]);
        file.promote();
        assert_eq!(file.0.iter().map(Key::is_secret).collect::<Vec<_>>(), [true, false]);
        assert!(!load(&file.public()).can_sign(Role::Gate));
    }
}
