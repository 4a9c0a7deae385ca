//! People's own accounts at targets: who has linked one, and the gate's part in linking.
//!
//! Invariant (P1): an executor does each step that needs a secret. The gate only says who asks.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
    time::Duration,
};

use writgate_core::{
    code::Code,
    digest::Digest,
    identity::Person,
    intent::Intent,
    link::{Authorization, LinkAnswer, LinkRequest, LinkStep, LoginKey},
    names::ConnectionName,
    proposal::Kind,
    time::Timestamp,
    value::Failure,
};
use writgate_store::{Store, StoredLogin};

use crate::{Cause, Gate, PublicUrl, Refusal};

/// How long a person waits for an executor and its provider.
const ANSWER_WAIT: Duration = Duration::from_secs(20);
/// A revocation keeps nobody waiting, so it can outlast an executor's restart.
const REVOCATION_WAIT: Duration = Duration::from_secs(24 * 3600);
const LOOK_AGAIN: Duration = Duration::from_millis(50);

/// The connections on which a proposal uses the account of its actor.
#[derive(Clone, Default)]
pub struct PersonalConnections {
    pub by_name: BTreeMap<ConnectionName, PersonalConnection>,
    /// Empty until the process has opened it.
    pub store: Arc<OnceLock<Store>>,
}

#[derive(Clone)]
pub struct PersonalConnection {
    pub host: String,
    /// A link that was made under other settings no longer opens.
    pub settings: Digest,
    /// `false` where read actions have a shared account.
    pub covers_reads: bool,
}

pub struct LinkedAccount {
    pub connection: ConnectionName,
    pub host: String,
    pub link: Option<Link>,
}

pub struct Link {
    pub state: LinkState,
    /// What the provider calls the account, if it has said.
    pub account: Option<String>,
    pub since: Timestamp,
}

impl Link {
    /// `settings` are the connection's now, if it still has a login.
    pub fn of(login: StoredLogin, settings: Option<Digest>) -> Self {
        let state = match login.is_refused {
            _ if Some(login.settings) != settings => LinkState::Outdated,
            true => LinkState::Refused,
            false => LinkState::Linked,
        };
        Self { state, account: login.account, since: login.since }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, derive_more::Display)]
#[display(rename_all = "lowercase")]
pub enum LinkState {
    Linked,
    Refused,
    Outdated,
}

impl PersonalConnections {
    pub(crate) fn is_needed(&self, connection: &ConnectionName, kind: Kind) -> bool {
        self.by_name.get(connection).is_some_and(|it| it.covers_reads || kind != Kind::Read)
    }

    /// So that nobody is asked to approve a write that has no account to go out under. The executor
    /// decides in the end, so a store that cannot be read refuses nothing here.
    pub(crate) async fn check_link(
        &self,
        intent: &Intent,
        pages: Option<&PublicUrl>,
    ) -> Result<(), Failure> {
        let Some(connection) = self.by_name.get(&intent.connection) else { return Ok(()) };
        let actor =
            intent.agent.actor().ok_or_else(|| Failure::actor_required(&intent.connection))?;
        let key =
            LoginKey { connection: intent.connection.clone(), person: Some(actor.name.into()) };
        let Some(store) = self.store.get() else { return Ok(()) };
        let stored = store.login(&key).await.map(|it| StoredLogin::under(it, connection.settings));
        let Ok(Err(why)) = stored else { return Ok(()) };
        let pages = pages.map(ToString::to_string).unwrap_or_default();
        Err(Failure::login_needed(&key, why, &pages))
    }
}

fn key_of(person: &Person, connection: &ConnectionName) -> LoginKey {
    LoginKey { connection: connection.clone(), person: Some(person.name.clone()) }
}

impl Gate {
    pub async fn accounts(&self, person: &Person) -> Result<Vec<LinkedAccount>, Refusal> {
        let mut accounts = Vec::new();
        for (name, connection) in &self.setup().personal.by_name {
            let login = self.store.login(&key_of(person, name)).await?;
            let link = login.map(|login| Link::of(login, Some(connection.settings)));
            let (connection, host) = (name.clone(), connection.host.clone());
            accounts.push(LinkedAccount { connection, host, link });
        }
        Ok(accounts)
    }

    pub async fn begin_link(
        &self,
        person: &Person,
        connection: &ConnectionName,
    ) -> Result<Authorization, Refusal> {
        let pages = self.setup().public_url.as_ref().map(ToString::to_string).unwrap_or_default();
        // One for each connection, so that one provider cannot pass off another's code as its own.
        let redirect_uri = format!("{pages}/accounts/callback/{connection}");
        match self.ask_executor(person, connection, LinkStep::Begin { redirect_uri }).await? {
            LinkAnswer::Begun(authorization) => Ok(authorization),
            _ => Err(no_answer()),
        }
    }

    pub async fn finish_link(
        &self,
        person: &Person,
        connection: &ConnectionName,
        attempt: String,
        code: String,
    ) -> Result<(), Refusal> {
        self.ask_executor(person, connection, LinkStep::Finish { attempt, code }).await.map(drop)
    }

    /// It holds at once, and needs no executor.
    pub async fn unlink(
        &self,
        person: &Person,
        connection: &ConnectionName,
    ) -> Result<(), Refusal> {
        let key = key_of(person, connection);
        if let Some(removed) = self.store.remove_login(&key, &person.name).await? {
            let request = LinkRequest { key, step: LinkStep::Revoke(removed) };
            if let Err(error) = self.store.ask_for_link(request, REVOCATION_WAIT).await {
                tracing::warn!(%error, "an account is unlinked, and its provider will not be told");
            }
        }
        Ok(())
    }

    async fn ask_executor(
        &self,
        person: &Person,
        connection: &ConnectionName,
        step: LinkStep,
    ) -> Result<LinkAnswer, Refusal> {
        if !self.setup().personal.by_name.contains_key(connection) {
            let message = "That connection takes no accounts of people.";
            return Err(Refusal::new(Cause::NotFound, Code::NotFound, message));
        }
        let request = LinkRequest { key: key_of(person, connection), step };
        let id = self.store.ask_for_link(request, ANSWER_WAIT).await?;
        let answer = async {
            loop {
                tokio::time::sleep(LOOK_AGAIN).await;
                match self.store.link_answer(id.clone()).await? {
                    Some(LinkAnswer::Failed(Failure { code, message, .. })) => {
                        return Err(Refusal::new(Cause::Unavailable, code, message));
                    }
                    Some(answer) => return Ok(answer),
                    None => {}
                }
            }
        };
        tokio::time::timeout(ANSWER_WAIT, answer).await.unwrap_or_else(|_| Err(no_answer()))
    }
}

fn no_answer() -> Refusal {
    let message = "No executor has answered in time. Try again, or tell an operator.";
    Refusal::new(Cause::Unavailable, Code::NoExecutor, message)
}
