//! People's own accounts at a target, and what a gate asks of an executor to link one.
//!
//! Invariant (P1): none of these holds a token or a PKCE verifier that a gate could read.

use serde::{Deserialize, Serialize};

use crate::{code::Code, digest::Digest, names::ConnectionName, value::Failure};

/// Whose login it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LoginKey {
    pub connection: ConnectionName,
    /// `None` for the connection's own, which an operator makes.
    pub person: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LinkRequest {
    pub key: LoginKey,
    pub step: LinkStep,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LinkStep {
    Begin {
        redirect_uri: String,
    },
    Finish {
        attempt: String,
        code: String,
    },
    /// The login is out of the store already. Its provider should forget it too.
    Revoke(RemovedLogin),
}

/// What the store held of a login.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RemovedLogin {
    pub sealed: String,
    /// The digest of the settings that it was made under, and opens under.
    pub settings: Digest,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LinkAnswer {
    Begun(Authorization),
    Done,
    Failed(Failure),
}

/// A login that waits for someone to agree to it at the provider.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Authorization {
    /// Where their browser must go.
    pub url: String,
    /// What the provider must send back with its code.
    pub state: String,
    /// What redeems the code, sealed for this connection and person.
    pub attempt: String,
}

impl Failure {
    pub fn actor_required(connection: &ConnectionName) -> Self {
        let message = format!(
            "`{connection}` is used with each person's own account, and this request has no verified \
             actor. The agent's harness must pass the user's token on."
        );
        Self::new(Code::ActorRequired, message)
    }

    /// Says why the login cannot be used, and how to make a new one. `pages` is the config's `public_url`.
    pub fn login_needed(key: &LoginKey, why: &str, pages: &str) -> Self {
        let connection = &key.connection;
        match &key.person {
            Some(person) => Self::new(
                Code::NotLinked,
                format!(
                    "{person} must link their account for `{connection}` at {pages}/accounts ({why}). \
                     Then propose this again."
                ),
            ),
            None => Self::new(
                Code::LoginNeeded,
                format!("An operator must run `writgate connection login {connection}` ({why})."),
            ),
        }
    }
}
