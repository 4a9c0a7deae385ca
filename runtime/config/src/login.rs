//! `[oidc]` and the login key: how people get into the pages.

use std::{io, sync::OnceLock};

use secrecy::ExposeSecret;
use url::Url;
use writgate_core::{keys::Key, names::is_file_name};
use writgate_identity::{Login, Logins, Oidc};
use writgate_outbound::{http::is_protected, secret_file};
use writgate_problem::{FileResult, Problem};
use writgate_tls::Roots;

use super::{Config, Label, identities::IdentityTables, keys::bad_key_file, source::Source};
use crate::random;

/// The credential with which gates sign sessions. An executor has no use for it.
pub const LOGIN_KEY: &str = "login_key";

impl Config {
    /// Also returns a warning if the login key is missing.
    pub fn login(&self) -> Result<(Login, Option<String>), Problem> {
        let oidc = self.oidc()?;
        if let Some(secret) = oidc.as_ref().and_then(|oidc| oidc.client_secret.as_ref()) {
            secret_file::read(secret).or_cannot("read the client secret", secret)?;
        }
        if let Some(ca) = oidc.as_ref().and_then(|oidc| oidc.ca.as_ref()) {
            Roots::read(ca).map_err(|why| self.problem(&["oidc", "ca"], why))?;
        }
        let path = self.paths.credentials.join(LOGIN_KEY);
        let (keys, warning) = match secret_file::read_verbatim(&path) {
            Ok(text) => (
                Key::parse_file(text.expose_secret())
                    .map_err(|error| bad_key_file(&path, error))?,
                None,
            ),
            // People must be able to log in and pause, even where a deployment forgot the file.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                static OWN: OnceLock<[u8; 32]> = OnceLock::new();
                let fresh = random()?;
                let path = path.display();
                let warning = format!(
                    "{path} is missing, so a login holds only at one gate and until it stops"
                );
                (vec![Key::hmac(*OWN.get_or_init(|| fresh))], Some(warning))
            }
            Err(error) => return Err(Problem::file("read the login key", &path, &error)),
        };
        Ok((Login::new(keys, oidc), warning))
    }

    /// `[oidc]`, checked and tied to `[people]`. It opens no file.
    pub(super) fn oidc(&self) -> Result<Option<Oidc>, Problem> {
        let Some(mut oidc) = self.tables.oidc.clone() else { return Ok(None) };
        if self.tables.public_url.is_none() {
            let message = "single sign-on needs `public_url`, to which the provider returns";
            let help = "put `public_url = \"https://writgate.example.com\"` above the first table";
            return Err(self.problem(&["oidc"], message).help(help));
        }
        if !Url::parse(&oidc.issuer).is_ok_and(|url| is_protected(&url)) {
            return Err(self
                .problem(&["oidc", "issuer"], "the issuer must be an https URL, or one on loopback")
                .help("copy `issuer` from the provider's /.well-known/openid-configuration"));
        }
        for (key, file) in [("client_secret", &mut oidc.client_secret), ("ca", &mut oidc.ca)] {
            let Some(file) = file else { continue };
            if !file.to_str().is_some_and(is_file_name) {
                let message = "name a file in the credentials folder, without a path";
                return Err(self.problem(&["oidc", key], message));
            }
            *file = self.paths.credentials.join(&file);
        }
        logins(Some(&oidc), &self.identity_tables(), &self.source)?;
        Ok(Some(oidc))
    }
}

/// Maps each login to its person. Someone with two names would count twice in a quorum, and could
/// approve their own request.
pub(super) fn logins(
    oidc: Option<&Oidc>,
    tables: &IdentityTables,
    source: &Source,
) -> Result<Logins, Problem> {
    let mut listed = Logins::new();
    let of_actors =
        tables.agents.values().filter_map(|agent| Some(&agent.actor.as_ref()?.name_claim));
    let name_claims =
        Vec::from_iter(oidc.map(|oidc| &oidc.name_claim).into_iter().chain(of_actors));
    let names_by_email = name_claims.iter().any(|claim| *claim == "email");
    let fold = |login: &str| oidc.map_or_else(|| login.to_ascii_lowercase(), |it| it.fold(login));
    for (label, table) in tables.people.iter().filter(|_| !name_claims.is_empty()) {
        let Label(name) = label;
        let logins = match &table.logins {
            Some(logins) => logins.as_slice(),
            None if names_by_email && !name.contains('@') => {
                let message = format!(
                    "`{name}` is no mail address, so they would count as a second person when a provider names them by theirs"
                );
                return Err(source.problem(&["people", name], message).help(
                    "add `logins = [\"their@address\"]`, or `logins = []` if none knows them; \
                         `person add` has --login and --key-only for that",
                ));
            }
            None => std::slice::from_ref(label),
        };
        for Label(login) in logins {
            let other = listed.insert(fold(login), name.clone());
            if let Some(other) = other.filter(|other| other != name) {
                let message = format!("the login `{login}` already belongs to `{other}`");
                return Err(source.problem(&["people", name], message));
            }
        }
    }
    Ok(listed)
}
