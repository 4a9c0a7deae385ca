//! Adds a connection: its table in the config, and its files in the credentials folder.
//!
//! Invariant: no message holds the secret, or a part of the command line in which one may stand.

mod address;
mod login;
pub mod oauth_login;
mod redirect;

use std::{
    fs,
    path::{Path, PathBuf},
};

use secrecy::{ExposeSecret, SecretString};
use toml_edit::{Table, value};
use writgate_config::{
    Config, NewTable,
    files::{self, Readers},
};
use writgate_core::{keys::Role, names::ConnectionName, time::Period};
use writgate_problem::{CommandCode, FileResult, Problem};
use writgate_schema::manifest::ConnectionKind;
use writgate_tls::{Identity, Roots};

use self::address::Address;
pub use self::login::{Browser, Login, OAuth2};

/// What the operator asked for. Most fields are the config's keys of the same name.
pub struct NewConnection {
    pub name: ConnectionName,
    pub url: String,
    /// `None` for what is usual with this kind of URL.
    pub login: Option<Login>,
    /// A file that is in the credentials folder already, to be used in place of a new secret.
    pub credential: Option<String>,
    pub ca: Option<PathBuf>,
    /// The files of a certificate and of its key.
    pub client_certificate: Option<(PathBuf, PathBuf)>,
    pub check_path: Option<String>,
    pub idempotency_header: Option<String>,
    pub timeout: Option<Period>,
    pub plaintext: bool,
    /// The URL is that of an MCP server.
    pub is_mcp: bool,
}

pub struct Added {
    pub kind: ConnectionKind,
    pub url: String,
    /// The table's `auth.kind`.
    pub auth: &'static str,
    /// The name of the file with its secret.
    pub credential: Option<String>,
    /// What was created in the credentials folder.
    pub files: Vec<PathBuf>,
}

/// Calls `ask` with the word for the secret, if one is needed, and only once all else is in order.
pub fn add(
    config: &Config,
    new: NewConnection,
    ask: impl FnOnce(&str) -> Result<SecretString, Problem>,
) -> Result<Added, Problem> {
    let (name, folder) = (&new.name, config.paths.credentials_of(Role::Executor));
    if config.tables.connections.contains_key(name) {
        let message = format!("there is already a connection named `{name}`");
        return Err(Problem::bad_input(CommandCode::AlreadyExists, message).help(format!(
            "choose another name, or edit [connections.{name}] in {}; for a new secret, replace its file in {}",
            config.path().display(),
            folder.display()
        )));
    }
    let address = Address::parse(&new.url)?;
    let login = Login::for_address(new.login.clone(), &address)?;
    let file_name = |ending: &str| format!("{}_{ending}", name.replace('@', "_"));
    let credential = match (&new.credential, login.word()) {
        (Some(existing), _) => Some(usable(config, existing)?),
        (None, word) => word.map(|word| file_name(&word.replace(' ', "_"))),
    };

    let (kind, url) = address.of_kind(new.is_mcp)?;
    let mut table = Table::from_iter([("kind", kind.to_string()), ("url", url.clone())]);
    if !matches!(login, Login::None) {
        table.insert("auth", value(login.table(address.kind, credential.as_deref())));
    }
    let mut contents = Vec::new();
    for (key, ending, pem) in certificates(&new)? {
        table.insert(key, value(file_name(ending)));
        contents.push((folder.join(file_name(ending)), pem));
    }
    let check_path = new.check_path.as_ref().map(|it| format!("/{}", it.trim_start_matches('/')));
    let texts = [
        ("check_path", check_path),
        ("idempotency_header", new.idempotency_header.clone()),
        ("timeout", new.timeout.map(|period| period.to_string())),
    ];
    table.extend(texts.into_iter().filter_map(|(key, text)| Some((key, text?))));
    table.extend(new.plaintext.then_some(("plaintext", true)));
    let table = NewTable { section: "connections", name, table };
    let draft = config.with(&table)?;

    let secret_file = credential.as_ref().filter(|_| new.credential.is_none());
    if let Some(taken) = secret_file.filter(|file| folder.join(file).symlink_metadata().is_ok()) {
        return Err(Problem::already_exists(&folder.join(taken))
            .help(format!("to use that file, add `--credential {taken}`; or else remove it")));
    }
    if let (Some(file), Some(word)) = (secret_file, login.word()) {
        let secret = login.clean(&ask(word)?)?;
        if let Some(added) = draft.tables.connections.get(name) {
            added.check_form(file, &secret).map_err(|failure| {
                Problem::bad_input(CommandCode::BadCredential, failure.message)
                    .help("nothing was changed")
            })?;
        }
        contents.push((folder.join(file), secret));
    }

    if matches!(login, Login::Browser(_)) {
        contents.extend(oauth_login::missing_key(config)?);
    }

    let mut files = Vec::new();
    // The files come first, so that a server which reloads meanwhile finds what the table names.
    let written = create_all(&folder, contents, &mut files)
        .and_then(|()| writgate_config::edit(config.path(), |document| table.append_to(document)));
    if let Err(problem) = written {
        files.iter().for_each(|file| drop(fs::remove_file(file)));
        return Err(problem);
    }
    Ok(Added { kind, url, auth: login.kind(address.kind), credential, files })
}

fn usable(config: &Config, credential: &str) -> Result<String, Problem> {
    let refuse = |message: String| {
        Problem::bad_input(CommandCode::BadCredential, message)
            .help("--credential takes a file's name; leave it out to be asked for the secret")
    };
    if config.is_own_secret(credential) {
        return Err(refuse(
            "that file is one of Writgate's own secrets, which no target may get".into(),
        ));
    }
    // The failure's own message has the name, and the user may have typed the secret there.
    config.paths.credentials().check(credential).map_err(|_| {
        let folder = config.paths.credentials_of(Role::Executor);
        refuse(format!("{} has no readable secret in a file of that name", folder.display()))
    })?;
    Ok(credential.into())
}

/// Each file to copy, with its key in the table and the ending of its new name.
fn certificates(
    new: &NewConnection,
) -> Result<Vec<(&'static str, &'static str, SecretString)>, Problem> {
    let read = |path: &Path| fs::read_to_string(path).or_cannot("read", path);
    let mut found = Vec::new();
    if let Some(path) = &new.ca {
        let pem = read(path)?;
        Roots::parse(path.display(), pem.as_bytes())
            .map_err(|why| Problem::bad_input(CommandCode::BadCa, why))?;
        found.push(("ca", "ca.pem", pem.into()));
    }
    if let Some((chain_path, key_path)) = &new.client_certificate {
        let (chain, key) = (read(chain_path)?, read(key_path)?);
        Identity::parse(
            (chain_path.display(), chain.as_bytes()),
            (key_path.display(), key.as_bytes()),
        )
        .map_err(|why| Problem::bad_input(CommandCode::BadCredential, why))?;
        found.push(("client_certificate", "client.pem", chain.into()));
        found.push(("client_key", "client.key", key.into()));
    }
    Ok(found)
}

/// Puts each file that it has created into `created`, also where a later one fails.
fn create_all(
    folder: &Path,
    contents: Vec<(PathBuf, SecretString)>,
    created: &mut Vec<PathBuf>,
) -> Result<(), Problem> {
    for (path, content) in contents {
        files::create_folder(folder, Readers::Owner)?;
        if !files::create_for_folders_owner(&path, content.expose_secret().as_bytes())? {
            return Err(Problem::already_exists(&path).help("remove it, or choose another name"));
        }
        created.push(path);
    }
    Ok(())
}
