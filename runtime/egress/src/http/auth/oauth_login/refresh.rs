//! Gives a login's current tokens, and refreshes them.
//!
//! Invariant: a provider may take a refresh token once, and end the login if it sees one again. So
//! only the executor that holds the login's lease sends it, and the new tokens are in the store before
//! anything uses them. The store is read for each request, so that unlinking stops the next one.

use std::{sync::Arc, time::Duration};

use reqwest::Client;
use secrecy::ExposeSecret;
use tokio::time::{Instant, sleep, timeout_at};
use writgate_core::{code::Code, link::LoginKey, value::Failure};
use writgate_store::{Renewal, StoredLogin};

use super::{Account, Holder, OAuthLogin, TOKENS, Tokens, scrubbed, store_failed};
use crate::TOKEN_KEY;

/// How long a lease outlasts the time-out of its request, for the commits around that.
const LEASE_MARGIN: Duration = Duration::from_secs(5);
/// How long a token that is still good is held back for another executor's refresh, which may end it.
const PATIENCE: Duration = Duration::from_secs(2);
const LOOK_AGAIN: Duration = Duration::from_millis(50);
const SAVE_AGAIN: Duration = Duration::from_millis(500);

/// What must change before a login is used.
struct Change {
    key: LoginKey,
    sealed: String,
    tokens: Tokens,
    refresh: bool,
    first_actor: Option<Arc<Holder>>,
}

/// How far one request has come towards an access token that it can use.
enum Refresh {
    NotNeededYet,
    /// This one was found wanting. Whatever replaces it is good enough.
    Of(String),
    Done,
}

impl Refresh {
    /// For a token that is due or dead: whether it is still this request's to replace.
    fn is_open_for(&mut self, access: &str) -> bool {
        if matches!(self, Self::NotNeededYet) {
            *self = Self::Of(access.into());
        }
        matches!(self, Self::Of(wanting) if wanting == access)
    }
}

enum Changed {
    Here,
    /// Another executor was first.
    Elsewhere,
}

impl OAuthLogin {
    /// `was_refused` says whether the target has answered 401 to these.
    pub(in crate::http::auth) async fn tokens(
        self: &Arc<Self>,
        client: &Client,
        account: &Account,
        was_refused: impl Fn(&Tokens) -> bool,
    ) -> Result<Tokens, Failure> {
        let holder = match account {
            Account::Shared => None,
            Account::Person(holder) => Some(holder),
        };
        let person = holder.map(|holder| holder.name.clone());
        let key = LoginKey { connection: self.connection.clone(), person };
        let (store, began) = (self.store()?, Instant::now());
        let deadline = began + self.timeout + 2 * LEASE_MARGIN;
        let mut progress = Refresh::NotNeededYet;
        loop {
            let (stored, tokens) = self.load(&key, holder).await?;
            let first_actor = holder.filter(|it| !tokens.actors.contains_key(&it.issuer)).cloned();
            let now = store.now();
            let is_due = tokens.ends.is_some_and(|(due, _)| due <= now);
            let is_over = tokens.ends.is_some_and(|(_, end)| end <= now);
            if is_over && tokens.refresh.is_none() {
                return Err(self.needed(&key, "the last one has expired"));
            }
            let is_dead = is_over || was_refused(&tokens);
            let refresh = (is_due || is_dead)
                && tokens.refresh.is_some()
                && progress.is_open_for(&tokens.access);
            if !refresh && first_actor.is_none() {
                return Ok(tokens);
            }
            // A refresh that is only due must not fail a request.
            let fallback = Some(tokens.clone()).filter(|_| !is_dead && first_actor.is_none());

            if stored.leased_until <= now {
                let change = Change {
                    key: key.clone(),
                    sealed: stored.sealed,
                    tokens,
                    refresh,
                    first_actor,
                };
                // In a task, so that a request which is given up cannot lose the new refresh token.
                let task = tokio::spawn(self.clone().change(client.clone(), change));
                let changed = timeout_at(deadline, task).await.ok().and_then(Result::ok);
                match changed.unwrap_or_else(|| Err(self.not_refreshed("it took too long"))) {
                    Ok(Changed::Here) if refresh => progress = Refresh::Done,
                    Ok(_) => {}
                    Err(failure) if failure.code == Code::TokenUnavailable => {
                        return fallback.ok_or(failure);
                    }
                    Err(failure) => return Err(failure),
                }
            } else if let Some(tokens) = fallback.filter(|_| began.elapsed() > PATIENCE) {
                return Ok(tokens);
            } else {
                sleep(LOOK_AGAIN).await;
            }
            if Instant::now() >= deadline {
                return Err(self.not_refreshed("another executor has long been at it"));
            }
        }
    }

    async fn load(
        &self,
        key: &LoginKey,
        holder: Option<&Arc<Holder>>,
    ) -> Result<(StoredLogin, Tokens), Failure> {
        let stored = self.store()?.login(key).await.map_err(store_failed)?;
        let stored =
            StoredLogin::under(stored, self.settings).map_err(|why| self.needed(key, why))?;
        let connection = &self.connection;
        let Some(tokens) = self.seal(TOKENS, key)?.open::<Tokens>(&stored.sealed) else {
            let message = format!(
                "a stored login of `{connection}` does not open with the credential `{TOKEN_KEY}`; an \
                 operator must put the earlier key back into that file, or the login be made again"
            );
            return Err(Failure::new(Code::CredentialInvalid, message));
        };
        match holder
            .map(Arc::as_ref)
            .filter(|it| tokens.actors.get(&it.issuer).is_some_and(|known| *known != it.account))
        {
            Some(Holder { name, .. }) => Err(Failure::new(
                Code::NotLinked,
                format!(
                    "The account that {name} has linked for `{connection}` is that of another subject with \
                     that name. If the name has passed on, an operator must run `writgate connection logout`."
                ),
            )),
            None => Ok((stored, tokens)),
        }
    }

    async fn change(self: Arc<Self>, client: Client, change: Change) -> Result<Changed, Failure> {
        let Change { key, sealed, mut tokens, refresh, first_actor } = change;
        let (store, seal, secret) =
            (self.store()?, self.seal(TOKENS, &key)?, self.client_secret()?);
        let leased = store.lease_login(&key, sealed.clone(), self.timeout + LEASE_MARGIN).await;
        if !leased.map_err(store_failed)? {
            return Ok(Changed::Elsewhere);
        }
        tokens.actors.extend(first_actor.map(|holder| (holder.issuer.clone(), holder.account)));
        let (renewal, outcome) = match tokens.refresh.clone().filter(|_| refresh) {
            None => (Renewal::Sealed(seal.close(&tokens)?), Ok(Changed::Here)),
            Some(token) => {
                let asked_at = store.now();
                match self.caller(&client, &tokens.provider, secret.as_ref()).refresh(&token).await
                {
                    Ok(granted) => {
                        tokens.take(granted, asked_at);
                        (Renewal::Sealed(seal.close(&tokens)?), Ok(Changed::Here))
                    }
                    Err(why) => {
                        let sent = Vec::from_iter(tokens.secrets().into_iter().chain(secret));
                        let words = scrubbed(&why, sent.iter().map(ExposeSecret::expose_secret))?;
                        match why.is_final() {
                            true => {
                                let (connection, person) =
                                    (&*key.connection, key.person.as_deref());
                                tracing::warn!(connection, person, "the provider refuses a login");
                                let why = format!("its provider refuses the last one: {words}");
                                (Renewal::Refused, Err(self.needed(&key, &why)))
                            }
                            false => (Renewal::Unchanged, Err(self.not_refreshed(&words))),
                        }
                    }
                }
            }
        };
        // The new refresh token is nowhere else, so this waits for the store however long it is away.
        while let Err(error) = store.renew_login(&key, sealed.clone(), renewal.clone()).await {
            if !matches!(renewal, Renewal::Sealed(_)) {
                break;
            }
            tracing::warn!(connection = %key.connection, %error, "a refreshed login is not stored yet");
            sleep(SAVE_AGAIN).await;
        }
        outcome
    }

    fn not_refreshed(&self, why: &str) -> Failure {
        let message = format!("the login of `{}` could not be refreshed: {why}", self.connection);
        Failure::new(Code::TokenUnavailable, message)
    }
}
