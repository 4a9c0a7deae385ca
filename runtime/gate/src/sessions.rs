//! Keeps people logged in, across gates and restarts.
//!
//! The browser holds a random token. The store holds, under the token's hash, how its holder logged
//! in, signed with a key that only gates have. So reading the store gives no token, and neither
//! writing to it nor an executor's key makes a session (P7). Who the holder is, is looked up in the
//! config on every request: a session ends with the key or the entry that it rests on.

use std::time::Duration;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD as BASE64};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use writgate_core::{
    audit::{Entry, Event, Subject},
    code::Code,
    digest::Digest,
    identity::Person,
    keys::{Key, Keyring, Role},
    text::excerpt,
    time::Timestamp,
};
use writgate_store::{Result, StoreError};

use crate::{Account, Cause, Gate, Oidc, Refusal, Setup};

const SESSION: &str = "session 1";
const TICKET: &str = "ticket 1";
const DEFAULT_LIFE: Duration = Duration::from_secs(12 * 3600);

/// What logging in needs.
pub struct Login {
    keys: Keyring,
    pub oidc: Option<Oidc>,
}

impl Login {
    pub fn new(keys: Vec<Key>, oidc: Option<Oidc>) -> Self {
        Self { keys: Keyring::new(keys, Vec::new()), oidc }
    }

    /// Signs, and does not hide, a value. The text is safe in a cookie and a URL.
    pub fn seal(&self, purpose: &str, value: impl Serialize, expires: Timestamp) -> Result<String> {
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
    pub fn ticket(&self, key: &str, expires: Timestamp) -> Result<String> {
        self.seal(TICKET, (Digest::of(key), expires), expires)
    }
}

/// How someone logged in.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Proof {
    Key(Digest),
    SignOn {
        account: Account,
        /// Their name under `[people]` at the time.
        listed_as: Option<String>,
    },
}

pub struct Session {
    /// For the browser's cookie.
    pub token: String,
    pub life: Duration,
}

impl Setup {
    fn person_behind(&self, proof: &Proof, now: Timestamp) -> Option<Person> {
        match proof {
            Proof::Key(hash) => self.people.holder_of_hash(hash, now).cloned(),
            Proof::SignOn { account, listed_as } => {
                let is_same = self.listed_name(account) == listed_as.as_ref();
                self.person_with(account).filter(|_| is_same)
            }
        }
    }
}

impl Gate {
    pub fn now(&self) -> Timestamp {
        self.store.now()
    }

    pub async fn log_in_with_key(&self, key: &str) -> Result<Session, Refusal> {
        let person = self.authenticate_person(Some(key))?;
        Ok(self.begin_session(person, Proof::Key(Digest::of(key))).await?)
    }

    pub async fn log_in_with_ticket(&self, ticket: &str) -> Result<Session, Refusal> {
        self.follow_identities();
        let (setup, now) = (self.setup(), self.now());
        let expired = || {
            let message = "This link no longer logs anyone in: it was used, or is too old.";
            Refusal::new(Cause::Forbidden, Code::LinkExpired, message)
        };
        let (key, expires): (Digest, Timestamp) =
            setup.login.open(TICKET, ticket, now).ok_or_else(expired)?;
        let proof = Proof::Key(key);
        let person = setup.person_behind(&proof, now).ok_or_else(expired)?;
        // A row among the sessions that opens none marks it as used, for as long as it would hold.
        let id =
            Digest::of_parts(&[TICKET.as_bytes(), key.as_bytes(), &expires.millis().to_be_bytes()]);
        let is_unused = self.store.write_urgently(move |tx| match tx.session(id)? {
            Some(_) => Ok(false),
            None => tx.begin_session(id, expires, "").map(|()| true),
        });
        if !is_unused.await? {
            return Err(expired());
        }
        Ok(self.begin_session(person, proof).await?)
    }

    /// The caller has had the provider vouch for `account`.
    pub async fn log_in_with_account(&self, account: Account) -> Result<Session, Refusal> {
        self.follow_identities();
        let setup = self.setup();
        let Some(person) = setup.person_with(&account) else {
            let login = excerpt(&account.login, 200);
            tracing::warn!(login, groups = ?account.groups, "a login is not on the allow-list");
            let is_unmanaged = setup.login.oidc.as_ref().is_some_and(|oidc| {
                oidc.has_domain_of(&account.login) && !oidc.admits_by_domain(&account)
            });
            let remedy = match is_unmanaged {
                true => {
                    "The provider does not say (in `hd`) that an allowed domain manages this account. \
                         Use the account that your organisation gave you."
                }
                false => "An operator can add you under [people], or to `allow` in [oidc].",
            };
            let message = format!("{login} may not enter. {remedy}");
            return Err(Refusal::new(Cause::Forbidden, Code::NotAllowed, message));
        };
        let listed_as = setup.listed_name(&account).cloned();
        Ok(self.begin_session(person, Proof::SignOn { account, listed_as }).await?)
    }

    async fn begin_session(&self, person: Person, proof: Proof) -> Result<Session> {
        let mut random = [0; 32];
        getrandom::fill(&mut random).map_err(StoreError::from)?;
        let (setup, token) = (self.setup(), BASE64.encode(random));
        let life = setup.access.session.map_or(DEFAULT_LIFE, |life| life.0);
        let (id, expires) = (Digest::of(&token), self.now() + life);
        let sealed = setup.login.seal(SESSION, (id, &proof), expires)?;
        let subject = Subject { person: Some(person.name), ..Subject::default() };
        let entry = Entry::new(Role::Gate, Event::LoggedIn, subject).with("groups", person.groups);
        let entry = match proof {
            Proof::Key(hash) => entry.with("key", hash.short()),
            Proof::SignOn { account, .. } => entry.with("subject", account.subject),
        };
        let begun = self.store.write_urgently(move |tx| {
            tx.begin_session(id, expires, &sealed)?;
            tx.audit(&entry)
        });
        begun.await.map(|_| Session { token, life })
    }

    pub async fn person_in_session(&self, token: &str) -> Result<Option<Person>, Refusal> {
        self.follow_identities();
        let (id, setup, now) = (Digest::of(token), self.setup(), self.now());
        let sealed = self.store.read(move |view| view.session(id)).await?;
        let opened: Option<(Digest, Proof)> =
            sealed.and_then(|sealed| setup.login.open(SESSION, &sealed, now));
        // A signed row could have been copied under another token's hash.
        let own = opened.filter(|(signed_for, _)| *signed_for == id);
        Ok(own.and_then(|(_, proof)| setup.person_behind(&proof, now)))
    }

    pub async fn log_out(&self, token: &str) -> Result<(), Refusal> {
        let id = Digest::of(token);
        Ok(self.store.write_urgently(move |tx| tx.end_session(id)).await?)
    }
}
