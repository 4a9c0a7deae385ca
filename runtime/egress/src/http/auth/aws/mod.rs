//! AWS: where keys come from (`profile`, `sts`), and how they sign a request (`signature`).

pub(super) mod profile;
pub(super) mod signature;
pub(super) mod sts;

use secrecy::{ExposeSecret, SecretString};

/// Not `Debug`, like all that holds a secret.
#[derive(Clone)]
pub(crate) struct Keys {
    pub(super) id: SecretString,
    pub(super) secret: SecretString,
    pub(super) session_token: Option<SecretString>,
}

impl Keys {
    /// `None` where one of them could not stand in a header.
    fn new(id: &str, secret: &str, session_token: Option<&str>) -> Option<Self> {
        let is_word = |text: &str| !text.is_empty() && text.bytes().all(|it| it.is_ascii_graphic());
        [id, secret].into_iter().chain(session_token).all(is_word).then(|| Self {
            id: id.into(),
            secret: secret.into(),
            session_token: session_token.map(Into::into),
        })
    }

    /// What no reply may hold. The key's id is no secret, and IAM lists it.
    pub(super) fn secrets(&self) -> Vec<SecretString> {
        // A target's log may show the signature of an earlier request, with which that could be
        // sent again. Every `Authorization` that these keys make starts like this.
        let signed = format!("{} Credential={}/", signature::ALGORITHM, self.id.expose_secret());
        [self.secret.clone(), signed.into()].into_iter().chain(self.session_token.clone()).collect()
    }
}
