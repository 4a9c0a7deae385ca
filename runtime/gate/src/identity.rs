//! Authenticates requests against the current identities, and counts those that fail.

use std::{
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use writgate_core::{
    audit::{Entry, Event, Subject},
    code::Code,
    digest::Digest,
    identity::{Agent, Person},
    keys::Role,
};
use writgate_identity::{
    Proof,
    workload::{self, Rejection},
};
use writgate_store::{Result, Storage, Turn};

use crate::{Cause, Config, Gate, Refusal, Setup};

/// How old the last look at the identities' source may be. No command that revokes a key returns
/// that fast, and requests that come faster share one look.
const FRESH: Duration = Duration::from_millis(1);

/// When the source was last looked at. Whoever replaces the setup holds this lock, so that no
/// request passes on an old key while the new ones are read.
#[derive(Default)]
pub(crate) struct Watch(Mutex<Option<Instant>>);

/// What a request on the agents' listener proves itself with.
#[derive(Clone, Default)]
pub struct Credentials {
    /// The agent's key or token.
    pub own: Option<String>,
    /// The token of the person for whom it acts.
    pub actor: Option<String>,
}

impl Gate {
    pub async fn authenticate_agent(&self, given: &Credentials) -> Result<Agent, Refusal> {
        let (own, actor) = (given.own.as_deref(), given.actor.as_deref());
        let (agent, setup) = (self.authenticate_holder(own).await?, self.setup());
        if actor.is_none() && !setup.identities.delegations.contains_key(&agent.name) {
            return Ok(agent);
        }
        let acting = Box::pin(setup.identities.with_actor(agent, own.unwrap_or_default(), actor));
        acting.await.map_err(|rejection| self.rejected("user's token", rejection))
    }

    async fn authenticate_holder(&self, key: Option<&str>) -> Result<Agent, Refusal> {
        self.follow_identities();
        let holder =
            |key| self.setup.load().identities.agents.holder_of(key, self.store.now()).cloned();
        match (key.and_then(holder), key) {
            (Some(agent), _) => Ok(agent),
            // Boxed, so that a request with a static key does not carry its state.
            (None, Some(token)) if workload::looks_like_jwt(token) => {
                Box::pin(self.authenticate_token(token)).await
            }
            _ => Err(self.unauthenticated("an agent's")),
        }
    }

    /// For a request that stays open: fails once `given` no longer stands for `agent`.
    pub async fn authenticate_again(
        &self,
        agent: &Agent,
        given: &Credentials,
    ) -> Result<(), Refusal> {
        match self.authenticate_agent(given).await?.is_same_holder(agent) {
            true => Ok(()),
            false => Err(self.unauthenticated("an agent's")),
        }
    }

    async fn authenticate_token(&self, token: &str) -> Result<Agent, Refusal> {
        let authenticated = workload::authenticate(&self.setup().identities.workloads, token).await;
        authenticated.map_err(|rejection| self.rejected("token", rejection))
    }

    fn rejected(&self, what: &str, rejection: Rejection) -> Refusal {
        match rejection {
            Rejection::Invalid(why) => Refusal {
                message: format!("The {what} is refused: {why}."),
                ..self.unauthenticated("an agent's")
            },
            Rejection::KeysUnavailable => {
                let message =
                    "The keys of the token's issuer cannot be fetched now. Try again later.";
                Refusal::new(Cause::Unavailable, Code::IssuerUnavailable, message)
            }
        }
    }

    /// Takes in the keys that have been added or revoked. Call it before trusting any.
    pub(crate) fn follow_identities(&self) {
        let (mut looked_at, now) = (self.watch.0.lock(), Instant::now());
        if looked_at.is_some_and(|at| now - at < FRESH) {
            return;
        }
        *looked_at = Some(now);
        let setup = self.setup.load();
        if let Some(identities) = setup.identity_source.lock().changed() {
            self.setup.store(Arc::new(Setup { identities, ..Setup::clone(&setup) }));
        }
    }

    pub fn authenticate_person(&self, key: Option<&str>) -> Result<Person, Refusal> {
        self.follow_identities();
        let setup = self.setup.load();
        let person = key.and_then(|key| setup.identities.people.holder_of(key, self.store.now()));
        key.zip(person)
            .map(|(key, person)| Proof::Key(Digest::of(key)).given_by(person.clone()))
            .ok_or_else(|| self.unauthenticated("a person's"))
    }

    /// Only counted: anyone can cause one, and must not be able to fill the disk.
    fn unauthenticated(&self, whose: &str) -> Refusal {
        self.unauthenticated.fetch_add(1, Ordering::Relaxed);
        let message = format!("Send {whose} valid key, as `Authorization: Bearer KEY`.");
        Refusal::new(Cause::Unauthenticated, Code::Unauthenticated, message)
    }
}

impl<S: Storage, C: Config> Gate<S, C> {
    pub(crate) fn replace_setup(&self, setup: C) {
        let mut looked_at = self.watch.0.lock();
        self.setup.store(Arc::new(setup));
        // A key may have been revoked while this setup was loaded.
        *looked_at = None;
    }

    pub(crate) async fn audit_unauthenticated(&self) -> Result<()> {
        let count = self.unauthenticated.swap(0, Ordering::Relaxed);
        if count == 0 {
            return Ok(());
        }
        let entry = Entry::new(Role::Gate, Event::Unauthenticated, Subject::default());
        let audited = self
            .store
            .transact(Turn::ROUTINE, move |tx| tx.audit(&entry.with("count", count)))
            .await;
        if audited.is_err() {
            self.unauthenticated.fetch_add(count, Ordering::Relaxed);
        }
        audited.map(drop)
    }
}
