//! Makes and removes the OAuth login of a connection.

use std::{
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use secrecy::SecretString;
use writgate_config::{Config, random_token};
use writgate_core::{
    code::Code,
    keys::Role,
    link::{Authorization, LoginKey},
    names::ConnectionName,
    text::visible,
    value::Failure,
};
use writgate_egress::{Egress, LoggedIn, TOKEN_KEY};
use writgate_gate::Link;
use writgate_problem::Problem;
use writgate_store::Store;

use super::redirect::Redirect;

/// Fixed, since many providers compare the port with the one that was registered.
pub const DEFAULT_PORT: u16 = 8976;

/// A login that waits for the operator's browser.
pub struct Begun {
    /// The file of the key that encrypts logins, if it had to be made.
    pub new_key: Option<PathBuf>,
    egress: Egress,
    key: LoginKey,
    authorization: Authorization,
    redirect: Redirect,
}

pub struct Removed {
    pub key: LoginKey,
    pub is_revoked: bool,
}

fn problem(failure: Failure) -> Problem {
    Problem::other(failure.code.clone(), visible(&failure.for_people()))
}

/// The path and content of a new key for logins, if there is none.
pub(super) fn missing_key(config: &Config) -> Result<Option<(PathBuf, SecretString)>, Problem> {
    let path = config.paths.credentials_of(Role::Executor).join(TOKEN_KEY);
    let key = format!("{}\n", random_token("")?).into();
    Ok(path.symlink_metadata().is_err().then_some((path, key)))
}

fn egress_on(config: &Config, store: Store) -> Result<Egress, Problem> {
    config.egress_with(&config.confinement(), Arc::new(OnceLock::from(store)))
}

pub async fn begin(config: &Config, name: &ConnectionName, port: u16) -> Result<Begun, Problem> {
    let connections = &config.tables.connections;
    let Some(connection) = connections.get(name) else {
        let message = format!("the config has no connection `{name}`");
        let (known, remedy) =
            (connections.keys().map(|it| &**it), "add it with `writgate connection add`");
        return Err(Problem::bad_input(Code::UnknownName, message).suggest(name, known, remedy));
    };
    if !connection.has_oauth_login() {
        let message = format!("`{name}` does not log in by OAuth in a browser");
        return Err(Problem::bad_input(Code::LoginFailed, message)
            .help("for that, give it `auth = { kind = \"oauth-login\" }`"));
    }
    let store = config.store()?;
    // With split roles, a store that this user created might be closed to the services.
    if !config.paths.is_split() && store.open_if_any(config.paths.keyring()?)?.is_none() {
        crate::init::create_store(&store)?;
    }
    let egress = egress_on(config, store.open_existing()?)?;
    let (folder, mut created) = (config.paths.credentials_of(Role::Executor), Vec::new());
    super::create_all(&folder, Vec::from_iter(missing_key(config)?), &mut created)?;

    let redirect = Redirect::listen(port, name).await?;
    let key = LoginKey { connection: name.clone(), person: None };
    let authorization = egress.begin_login(&key, &redirect.uri).await.map_err(problem)?;
    Ok(Begun { new_key: created.pop(), egress, key, authorization, redirect })
}

impl Begun {
    pub fn url(&self) -> &str {
        &self.authorization.url
    }

    pub fn redirect_uri(&self) -> &str {
        &self.redirect.uri
    }

    /// Waits for the browser.
    pub async fn finish(self) -> Result<LoggedIn, Problem> {
        let Self { egress, key, authorization, redirect, .. } = self;
        let code = redirect.await_code(authorization.state).await?;
        egress.finish_login(&key, &authorization.attempt, &code).await.map_err(problem)
    }
}

pub async fn list(config: &Config) -> Result<Vec<(LoginKey, Link)>, Problem> {
    let logins = config.store()?.open_existing()?.logins().await?.into_iter();
    let shown = logins.map(|(key, login)| {
        let settings =
            config.tables.connections.get(&key.connection).and_then(|it| it.login_settings());
        (key, Link::of(login, settings))
    });
    Ok(shown.collect())
}

/// Removes the logins that are `wanted`, also of a connection that the config no longer has.
async fn remove_all(
    config: &Config,
    wanted: impl Fn(&LoginKey) -> bool,
) -> Result<Vec<Removed>, Problem> {
    let Some(store) = config.store()?.open_if_any(config.paths.keyring()?)? else {
        return Ok(Vec::new());
    };
    let (egress, mut removed) = (egress_on(config, store.clone())?, Vec::new());
    for (key, _) in store.logins().await?.into_iter().filter(|(key, _)| wanted(key)) {
        if let Some(login) = store.remove_login(&key, &crate::operator()).await? {
            removed.push(Removed { is_revoked: egress.revoke_login(&key, &login).await, key });
        }
    }
    Ok(removed)
}

/// `person` is their name or one of their logins, in any letter case, as an actor's token may have it.
pub async fn remove(
    config: &Config,
    connection: &ConnectionName,
    person: Option<&str>,
) -> Result<Vec<Removed>, Problem> {
    let is_meant = |name: &str| {
        let listed = config.tables.people.iter().filter(|(label, _)| label.0 == name);
        let logins = listed.flat_map(|(_, table)| table.logins.iter().flatten()).map(|it| &*it.0);
        logins
            .chain([name])
            .any(|it| person.is_some_and(|typed| it.eq_ignore_ascii_case(typed.trim())))
    };
    let wanted = |key: &LoginKey| {
        key.connection == *connection && key.person.as_deref().map_or(person.is_none(), is_meant)
    };
    let removed = remove_all(config, wanted).await?;
    if removed.is_empty() {
        let whose = person.map_or("its own".into(), |name| format!("`{}`", visible(name)));
        return Err(Problem::bad_input(
            Code::NotFound,
            format!("`{connection}` has no login of {whose}"),
        )
        .help("`writgate connection logins` lists those that there are"));
    }
    Ok(removed)
}

/// For someone who was taken out of `[people]`, and so may have no way to unlink by themselves.
pub async fn remove_persons(config: &Config, name: &str) -> Result<Vec<Removed>, Problem> {
    if !config.tables.connections.values().any(|it| it.is_personal()) {
        return Ok(Vec::new());
    }
    remove_all(config, |key| key.person.as_deref() == Some(name)).await
}
