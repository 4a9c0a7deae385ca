//! How a new connection logs in, and what is kept of the secret that the operator gave.

use secrecy::{ExposeSecret, SecretString};
use toml_edit::{InlineTable, Value};
use writgate_problem::{CommandCode, Problem};
use writgate_schema::manifest::ConnectionKind;

use super::address::Address;

const AUTHORIZATION: &str = "Authorization";

#[derive(Clone)]
pub enum Login {
    None,
    Bearer,
    /// `NAME: PREFIXSECRET`
    Header {
        name: String,
        prefix: String,
    },
    /// For HTTP this is Basic. A database's user may stand in the URL instead.
    Password {
        username: Option<String>,
    },
    OAuth2(OAuth2),
    Browser(Browser),
    Aws {
        region: String,
        service: String,
        profile: Option<String>,
    },
    GithubApp {
        /// The app's id, or its client id.
        app: String,
        installation: i64,
    },
}

#[derive(Clone)]
pub struct OAuth2 {
    pub token_url: String,
    pub client_id: String,
    pub scope: Option<String>,
    pub audience: Option<String>,
}

/// By OAuth, in a browser.
#[derive(Clone)]
pub struct Browser {
    /// Each person logs in for themselves.
    pub is_personal: bool,
    pub issuer: Option<String>,
    pub client_id: Option<String>,
    pub has_secret: bool,
    pub scope: Option<String>,
    pub audience: Option<String>,
}

fn usage(message: &str, help: &str) -> Problem {
    Problem::bad_input(CommandCode::Usage, message).help(help)
}

impl Login {
    /// Without a `name` it is `Authorization`. A `prefix` that is a word gets its space.
    pub fn header(name: Option<&str>, prefix: Option<&str>) -> Result<Self, Problem> {
        let name = name.unwrap_or(AUTHORIZATION).trim().trim_end_matches(':');
        // curl's option of the same name takes the value too.
        if name.contains([':', ' ', '=']) {
            return Err(usage(
                "--header takes only the header's name",
                "write it like `--header X-API-Key`, and a word before the secret like `--prefix token`; \
                 the secret is asked for, or read from stdin",
            ));
        }
        let prefix = prefix.unwrap_or_default().trim_start();
        if prefix.contains(' ') && prefix.ends_with(char::is_alphanumeric) {
            return Err(usage(
                "--prefix takes only the word before the secret",
                "write it like `--prefix token`; the secret is asked for, or read from stdin",
            ));
        }
        let space = if prefix.ends_with(char::is_alphanumeric) { " " } else { "" };
        Ok(Self::Header { name: name.into(), prefix: format!("{prefix}{space}") })
    }

    pub(super) fn for_address(chosen: Option<Self>, address: &Address) -> Result<Self, Problem> {
        match (chosen, address.kind) {
            (Some(Self::OAuth2(oauth2)), ConnectionKind::Http) => {
                // A token server's URL may have a query, but a login in it must not be shown.
                Address::parse(oauth2.token_url.split('?').next().unwrap_or_default())?;
                Ok(Self::OAuth2(oauth2))
            }
            (Some(Self::Browser(browser)), ConnectionKind::Http) => {
                browser.issuer.iter().try_for_each(|url| Address::parse(url).map(drop))?;
                Ok(Self::Browser(browser))
            }
            (chosen, ConnectionKind::Http) => Ok(chosen.unwrap_or(Self::Bearer)),
            (Some(login @ (Self::None | Self::Password { .. })), _) => Ok(login),
            (None, _) if address.has_user() => Ok(Self::Password { username: None }),
            (_, kind) => Err(usage(
                &format!("a connection of kind {kind} logs in with a user and a password"),
                "name the user with --username, or say --no-auth",
            )),
        }
    }

    /// What people call its secret. `None` where it has none.
    pub(super) fn word(&self) -> Option<&'static str> {
        match self {
            Self::None => None,
            Self::Bearer | Self::Header { .. } => Some("token"),
            Self::Password { .. } => Some("password"),
            Self::OAuth2(_) => Some("client secret"),
            Self::Browser(browser) => browser.has_secret.then_some("client secret"),
            Self::Aws { .. } => Some("credentials file"),
            Self::GithubApp { .. } => Some("private key"),
        }
    }

    /// Whether its secret is a file of several lines, which cannot be typed at a prompt.
    pub fn takes_file(&self) -> bool {
        matches!(self, Self::Aws { .. } | Self::GithubApp { .. })
    }

    pub(super) fn kind(&self, connection: ConnectionKind) -> &'static str {
        match self {
            Self::None => "none",
            Self::Bearer => "bearer",
            Self::Header { .. } => "header",
            Self::Password { .. } if connection == ConnectionKind::Http => "basic",
            Self::Password { .. } => "password",
            Self::OAuth2(_) => "oauth2",
            Self::Browser(Browser { is_personal: true, .. }) => "personal",
            Self::Browser(_) => "oauth-login",
            Self::Aws { .. } => "aws",
            Self::GithubApp { .. } => "github-app",
        }
    }

    /// The connection's `auth`.
    pub(super) fn table(
        &self,
        connection: ConnectionKind,
        credential: Option<&str>,
    ) -> InlineTable {
        let with_kind = |own: Vec<(&str, Value)>| {
            let kind = [("kind", Value::from(self.kind(connection)))];
            kind.into_iter()
                .chain(own)
                .chain(credential.map(|it| ("credential", it.into())))
                .collect()
        };
        let own = match self {
            Self::None | Self::Bearer => vec![],
            Self::Header { name, prefix } => {
                vec![("name", Some(name)), ("prefix", Some(prefix).filter(|it| !it.is_empty()))]
            }
            Self::Password { username } => vec![("username", username.as_ref())],
            Self::OAuth2(OAuth2 { token_url, client_id, scope, audience }) => vec![
                ("token_url", Some(token_url)),
                ("client_id", Some(client_id)),
                ("scope", scope.as_ref()),
                ("audience", audience.as_ref()),
            ],
            Self::Browser(Browser { issuer, client_id, scope, audience, .. }) => vec![
                ("issuer", issuer.as_ref()),
                ("client_id", client_id.as_ref()),
                ("scope", scope.as_ref()),
                ("audience", audience.as_ref()),
            ],
            Self::Aws { region, service, profile } => vec![
                ("region", Some(region)),
                ("service", Some(service)),
                ("profile", profile.as_ref()),
            ],
            Self::GithubApp { app, installation } => {
                let app = match app.parse::<i64>() {
                    Ok(id) => ("app_id", Value::from(id)),
                    Err(_) => ("client_id", app.into()),
                };
                return with_kind(vec![app, ("installation_id", (*installation).into())]);
            }
        };
        with_kind(own.into_iter().filter_map(|(key, text)| Some((key, text?.into()))).collect())
    }

    /// The secret alone, without what is copied along with it from a file or an API's manual.
    pub(super) fn clean(&self, given: &SecretString) -> Result<SecretString, Problem> {
        let word = self.word().unwrap_or("secret");
        let refuse = |fault: &str, help: &str| {
            let message = format!("the {word} {fault}; nothing was changed");
            Err(Problem::bad_input(CommandCode::BadCredential, message).help(help))
        };
        let line = given.expose_secret().trim_start_matches('\u{feff}').trim_matches(['\r', '\n']);
        let (secret, is_one_word) = match self {
            Self::Bearer => (token_in(line, AUTHORIZATION, "Bearer "), true),
            Self::Header { name, prefix } => (token_in(line, name, prefix), false),
            // A password may begin or end with anything.
            _ => (line, false),
        };
        if secret.trim().is_empty() {
            return refuse(
                "is empty",
                "run this in a terminal to be asked for it, or give it on stdin, as with `< FILE`; \
                 for a target that needs none, say --no-auth",
            );
        }
        if self.takes_file() {
            return Ok(format!("{secret}\n").into());
        }
        if secret.contains(['\r', '\n']) {
            return refuse("has several lines", "give it alone, on one line");
        }
        let is_token = matches!(self, Self::Bearer | Self::Header { .. });
        if secret.contains(char::is_control) || is_token && !secret.is_ascii() {
            return refuse(
                "has a character that cannot be sent, which may be invisible",
                "copy it again, as plain text",
            );
        }
        if is_one_word && secret.contains(' ') {
            return refuse(
                "has a space in it",
                "give it alone; if the API wants another word than `Bearer` before it, say so like `--prefix token`",
            );
        }
        Ok(secret.into())
    }
}

/// Takes the token out of `"NAME: PREFIX TOKEN"`, of which only the last part need be there.
fn token_in<'a>(line: &'a str, name: &str, prefix: &str) -> &'a str {
    let unquoted = |text: &'a str| {
        let inner = ['"', '\''].iter().find_map(|it| text.strip_prefix(*it)?.strip_suffix(*it));
        inner.unwrap_or(text).trim()
    };
    let without = |text: &'a str, start: &str| match text.split_at_checked(start.len()) {
        Some((head, rest)) if head.eq_ignore_ascii_case(start) => rest.trim(),
        // `echo "Bearer $TOKEN"`, with the variable unset
        _ if text.eq_ignore_ascii_case(start.trim()) => "",
        _ => text,
    };
    unquoted(without(without(unquoted(line.trim()), &format!("{name}:")), prefix))
}
