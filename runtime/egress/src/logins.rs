//! Makes and ends the OAuth logins of a connection: for a command, and for what gates ask.

use std::{sync::Arc, time::Duration};

use reqwest::Client;
use writgate_core::{
    code::Code,
    link::{Authorization, LinkAnswer, LinkRequest, LinkStep, LoginKey, RemovedLogin},
    value::Failure,
};
use writgate_store::Store;

use crate::{Egress, LoggedIn, http::OAuthLogin};

/// How long a person waits, at most, until an executor sees their request.
const LOOK_AGAIN: Duration = Duration::from_millis(200);

impl Egress {
    fn oauth_login(&self, key: &LoginKey) -> Result<(Arc<Client>, &OAuthLogin), Failure> {
        let http = self.connections.get(&key.connection).and_then(|it| it.transport.http());
        http.and_then(|http| http.oauth_login().transpose()).unwrap_or_else(|| {
            let message = format!("`{}` has no `auth` with a login in a browser", key.connection);
            Err(Failure::new(Code::LoginFailed, message))
        })
    }

    pub async fn begin_login(
        &self,
        key: &LoginKey,
        redirect_uri: &str,
    ) -> Result<Authorization, Failure> {
        let (client, login) = self.oauth_login(key)?;
        login.begin(&client, key, redirect_uri).await
    }

    pub async fn finish_login(
        &self,
        key: &LoginKey,
        attempt: &str,
        code: &str,
    ) -> Result<LoggedIn, Failure> {
        let (client, login) = self.oauth_login(key)?;
        login.finish(&client, key, attempt, code).await
    }

    /// Whether the provider has agreed to forget a login that was taken out of the store.
    pub async fn revoke_login(&self, key: &LoginKey, removed: &RemovedLogin) -> bool {
        let Ok((client, login)) = self.oauth_login(key) else { return false };
        login.revoke(&client, key, removed).await
    }

    /// Answers what gates ask for the personal connections. It returns only if there is none.
    pub async fn serve_links(self, store: Store) {
        let egress = Arc::new(self);
        while egress.configs.values().any(|config| config.is_personal()) {
            // A store that is away is logged by whatever else needs it.
            for (id, request) in store.link_requests().await.unwrap_or_default() {
                if egress.configs.get(&request.key.connection).is_some_and(|it| it.is_personal())
                    && store.take_link_request(id.clone()).await.unwrap_or_default()
                {
                    let (egress, store) = (egress.clone(), store.clone());
                    tokio::spawn(async move {
                        let answer = egress.answer(request).await;
                        if let Err(error) = store.answer_link_request(id, answer).await {
                            tracing::warn!(%error, "a request to link an account cannot be answered");
                        }
                    });
                }
            }
            tokio::time::sleep(LOOK_AGAIN).await;
        }
    }

    async fn answer(&self, LinkRequest { key, step }: LinkRequest) -> LinkAnswer {
        let answer = match step {
            LinkStep::Begin { redirect_uri } => {
                self.begin_login(&key, &redirect_uri).await.map(LinkAnswer::Begun)
            }
            LinkStep::Finish { attempt, code } => {
                self.finish_login(&key, &attempt, &code).await.map(|_| LinkAnswer::Done)
            }
            LinkStep::Revoke(removed) => {
                self.revoke_login(&key, &removed).await;
                Ok(LinkAnswer::Done)
            }
        };
        answer.unwrap_or_else(|failure| {
            tracing::warn!(code = failure.code.as_str(), "{}", failure.for_people());
            LinkAnswer::Failed(failure)
        })
    }
}
