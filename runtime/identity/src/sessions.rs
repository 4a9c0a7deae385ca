//! Keeps people logged in, across gates and restarts.
//!
//! The browser holds a random token. The store holds, under the token's hash, how its holder logged
//! in, signed with a key that only gates have. So reading the store gives no token, and neither
//! writing to it nor an executor's key makes a session (P7). Who the holder is, is looked up in the
//! config on every request: a session ends with the key or the entry that it rests on.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD as BASE64};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use writgate_core::{
    audit::{Entry, Event, Subject},
    digest::Digest,
    identity::Person,
    keys::{Key, Keyring, Role, SignatureError},
    text::excerpt,
    time::Timestamp,
};

use crate::{Account, Identities, Oidc};

const SESSION: &str = "session 1";
const TICKET: &str = "ticket 1";

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub enum LoginError {
    Json(#[from] serde_json::Error),
    Signature(#[from] SignatureError),
    Random(#[from] getrandom::Error),
}

pub struct NewSession {
    /// For the browser's cookie.
    pub token: String,
    /// The token's hash, under which `sealed` is stored.
    pub id: Digest,
    pub sealed: String,
    pub entry: Entry,
}

/// A valid login link. The caller must check that no earlier login used this `id`.
pub struct Ticket {
    pub id: Digest,
    pub expires: Timestamp,
    pub person: Person,
    pub proof: Proof,
}

/// The keys that sign sessions, and the provider for single sign-on.
pub struct Login {
    keys: Keyring,
    pub oidc: Option<Oidc>,
}

impl Login {
    pub fn new(keys: Vec<Key>, oidc: Option<Oidc>) -> Self {
        Self { keys: Keyring::new(keys, Vec::new()), oidc }
    }

    /// Signs, and does not hide, a value. The text is safe in a cookie and a URL.
    pub fn seal(
        &self,
        purpose: &str,
        value: impl Serialize,
        expires: Timestamp,
    ) -> Result<String, LoginError> {
        let body = BASE64.encode(serde_json::to_vec(&(expires, value))?);
        Ok(format!("{body}.{}", self.keys.sign(Role::Gate, purpose, &[body.as_bytes()])?))
    }

    /// `None` unless a gate sealed it for this purpose, and it has not expired.
    pub fn open<T: DeserializeOwned>(
        &self,
        purpose: &str,
        text: &str,
        now: Timestamp,
    ) -> Option<T> {
        let (body, signature) = text.split_once('.')?;
        self.keys.verify(Role::Gate, purpose, &[body.as_bytes()], &signature.parse().ok()?).ok()?;
        let (expires, value): (Timestamp, T) =
            serde_json::from_slice(&BASE64.decode(body).ok()?).ok()?;
        (now < expires).then_some(value)
    }

    /// Stands for a person's key in a link, which must not hold the key itself. It logs in once.
    pub fn ticket(&self, key: &str, expires: Timestamp) -> Result<String, LoginError> {
        self.seal(TICKET, (Digest::of(key), expires), expires)
    }

    pub fn open_ticket(&self, ticket: &str, known: &Identities, now: Timestamp) -> Option<Ticket> {
        let (key, expires): (Digest, Timestamp) = self.open(TICKET, ticket, now)?;
        let id =
            Digest::of_parts(&[TICKET.as_bytes(), key.as_bytes(), &expires.millis().to_be_bytes()]);
        let proof = Proof::Key(key);
        Some(Ticket { id, expires, person: self.person_behind(&proof, known, now)?, proof })
    }

    /// The person behind an account that the provider vouched for, or why they may not enter.
    pub fn admit(
        &self,
        account: Account,
        known: &Identities,
        at: Timestamp,
    ) -> Result<(Person, Proof), String> {
        if let Some(oidc) = &self.oidc
            && let Some(person) = oidc.person_with(known, &account)
        {
            let listed_as = oidc.listed_name(known, &account).cloned();
            return Ok((person, Proof::SignOn { account, listed_as, at }));
        }
        let login = excerpt(&account.login, 200);
        tracing::warn!(login, groups = ?account.groups, "a login is not on the allow-list");
        let remedy = match &self.oidc {
            Some(oidc)
                if oidc.has_domain_of(&account.login) && !oidc.admits_by_domain(&account) =>
            {
                "The provider does not say (in `hd`) that an allowed domain manages this account. \
                 Use the account that your organisation gave you."
            }
            _ => "An operator can add you under [people], or to `allow` in [oidc].",
        };
        Err(format!("{login} may not enter. {remedy}"))
    }

    pub fn new_session(
        &self,
        person: Person,
        proof: Proof,
        expires: Timestamp,
    ) -> Result<NewSession, LoginError> {
        let mut random = [0; 32];
        getrandom::fill(&mut random)?;
        let token = BASE64.encode(random);
        let id = Digest::of(&token);
        let sealed = self.seal(SESSION, (id, &proof), expires)?;
        let subject = Subject { person: Some(person.name), ..Subject::default() };
        let entry = Entry::new(Role::Gate, Event::LoggedIn, subject).with("groups", person.groups);
        let entry = match proof {
            Proof::Key(hash) => entry.with("key", hash.short()),
            Proof::SignOn { account, .. } => entry.with("subject", account.subject),
        };
        Ok(NewSession { token, id, sealed, entry })
    }

    /// Who holds the session that the store has under `id`, and when a provider last vouched for them.
    pub fn open_session(
        &self,
        id: Digest,
        sealed: &str,
        known: &Identities,
        now: Timestamp,
    ) -> Option<(Person, Option<Timestamp>)> {
        let (signed_for, proof): (Digest, Proof) = self.open(SESSION, sealed, now)?;
        // A signed row could have been copied under another token's hash.
        let person = self.person_behind(&proof, known, now).filter(|_| signed_for == id)?;
        Some(match proof {
            Proof::Key(_) => (person, None),
            Proof::SignOn { at, .. } => (person, Some(at)),
        })
    }

    fn person_behind(&self, proof: &Proof, known: &Identities, now: Timestamp) -> Option<Person> {
        let person = match proof {
            Proof::Key(hash) => known.people.holder_of_hash(hash, now).cloned(),
            Proof::SignOn { account, listed_as, .. } => {
                let oidc = self.oidc.as_ref()?;
                let is_same = oidc.listed_name(known, account) == listed_as.as_ref();
                oidc.person_with(known, account).filter(|_| is_same)
            }
        };
        person.map(|person| proof.given_by(person))
    }
}

/// How someone logged in.
#[derive(Serialize, Deserialize, derive_more::Display)]
#[serde(rename_all = "kebab-case")]
pub enum Proof {
    #[display("key {}", _0.short())]
    Key(Digest),
    #[display("sign-on as {} (subject {})", account.login, account.subject)]
    SignOn {
        account: Account,
        /// Their name under `[people]` at the time.
        listed_as: Option<String>,
        #[serde(default)]
        at: Timestamp,
    },
}

impl Proof {
    /// The person, with how they logged in.
    pub fn given_by(&self, person: Person) -> Person {
        let key_id = match self {
            Self::Key(hash) => Some(hash.short()),
            Self::SignOn { .. } => None,
        };
        Person { login: Some(self.to_string()), key_id, ..person }
    }
}
