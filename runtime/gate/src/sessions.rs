//! Logs people in and out, and keeps their sessions in the store.

use std::time::Duration;

use writgate_core::{code::Code, digest::Digest, identity::Person, time::Timestamp};
use writgate_identity::{Account, LoginError, NewSession, Proof, Ticket};
use writgate_store::StoreError;
use writgate_store::{Lock, Turn};

use crate::{Cause, Gate, Refusal};

const DEFAULT_LIFE: Duration = Duration::from_secs(12 * 3600);

pub struct Session {
    /// For the browser's cookie.
    pub token: String,
    pub life: Duration,
}

impl From<LoginError> for Refusal {
    fn from(error: LoginError) -> Self {
        StoreError::Invalid(error.to_string()).into()
    }
}

impl Gate {
    pub fn now(&self) -> Timestamp {
        self.store.now()
    }

    pub async fn log_in_with_key(&self, key: &str) -> Result<Session, Refusal> {
        let person = self.authenticate_person(Some(key))?;
        self.begin_session(person, Proof::Key(Digest::of(key))).await
    }

    pub async fn log_in_with_ticket(&self, ticket: &str) -> Result<Session, Refusal> {
        self.follow_identities();
        let (setup, now) = (self.setup(), self.now());
        let expired = || {
            let message = "This link no longer logs anyone in: it was used, or is too old.";
            Refusal::new(Cause::Forbidden, Code::LinkExpired, message)
        };
        let Ticket { id, expires, person, proof } =
            setup.login.open_ticket(ticket, &setup.identities, now).ok_or_else(expired)?;
        // An empty session under the ticket's id marks it as used, until it would expire anyway.
        let is_unused = self.store.write(Turn::URGENT.locking(Lock::Sessions), move |tx| match tx
            .session(id)?
        {
            Some(_) => Ok(false),
            None => tx.begin_session(id, expires, "").map(|()| true),
        });
        if !is_unused.await? {
            return Err(expired());
        }
        self.begin_session(person, proof).await
    }

    /// The caller has had the provider vouch for `account`.
    pub async fn log_in_with_account(&self, account: Account) -> Result<Session, Refusal> {
        self.follow_identities();
        let setup = self.setup();
        let admitted = setup.login.admit(account, &setup.identities, self.now());
        let (person, proof) =
            admitted.map_err(|why| Refusal::new(Cause::Forbidden, Code::NotAllowed, why))?;
        self.begin_session(person, proof).await
    }

    async fn begin_session(&self, person: Person, proof: Proof) -> Result<Session, Refusal> {
        let setup = self.setup();
        let life = setup.access.session.map_or(DEFAULT_LIFE, |life| life.0);
        let expires = self.now() + life;
        let NewSession { token, id, sealed, entry } =
            setup.login.new_session(person, proof, expires)?;
        let begun = self.store.write(Turn::URGENT.locking(Lock::Sessions), move |tx| {
            tx.begin_session(id, expires, &sealed)?;
            tx.audit(&entry)
        });
        Ok(begun.await.map(|_| Session { token, life })?)
    }

    /// With the time at which a provider vouched for them, unless they logged in with a key.
    pub async fn person_in_session(
        &self,
        token: &str,
    ) -> Result<Option<(Person, Option<Timestamp>)>, Refusal> {
        self.follow_identities();
        let (id, setup, now) = (Digest::of(token), self.setup(), self.now());
        let sealed = self.store.read(move |view| view.session(id)).await?;
        Ok(sealed.and_then(|sealed| setup.login.open_session(id, &sealed, &setup.identities, now)))
    }

    pub async fn log_out(&self, token: &str) -> Result<(), Refusal> {
        let id = Digest::of(token);
        Ok(self
            .store
            .write(Turn::URGENT.locking(Lock::Sessions), move |tx| tx.end_session(id))
            .await?)
    }
}
