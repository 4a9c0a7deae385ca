//! Creates a new project's files and its store, and overwrites nothing.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use miette::{IntoDiagnostic, Result};
use secrecy::ExposeSecret;
use writgate_config::{
    Paths, PathsTable, ROLES, StoreConfig,
    files::{self, Readers},
    random,
};
use writgate_core::{
    caps::Caps,
    keys::{Key, Keyring, Role},
};
use writgate_problem::{FileResult, Problem};

const CONFIG: &str = r#"# Connections, actions, guards and limits go at the end of this file, as further tables.
# `writgate check` finds mistakes.

[listen]
agents = "127.0.0.1:8787"
people = "127.0.0.1:8788"

# Relative paths start at this file.
[paths]
policies = "policies"
credentials = "credentials"
registry = "registry"
"#;

const POLICY: &str = r#"// Every *.cedar file in this folder is loaded. An agent may do only what a `permit` allows:
//
// @id("bot-updates-dns")
// permit (principal == Agent::"bot", action == Action::"dns.record.update", resource);
"#;

/// What a new project's `[paths]` says beyond the defaults.
#[derive(Default)]
pub struct Layout {
    pub split: bool,
    pub state: Option<String>,
    pub cache: Option<String>,
}

impl Layout {
    fn config(&self) -> String {
        let line = |key, path: &str| format!("{key} = {}\n", toml::Value::from(path));
        let mut text = CONFIG.to_owned() + &line("state", self.state.as_deref().unwrap_or("state"));
        text.extend(self.cache.as_deref().map(|cache| line("cache", cache)));
        if self.split {
            text += "# Each role has a folder of its own in `credentials` and in `cache`.\nsplit = true\n";
        }
        text
    }

    fn paths_beside(&self, config: &Path) -> Paths {
        let [state, cache] = [&self.state, &self.cache].map(|path| path.as_ref().map(Into::into));
        PathsTable { split: self.split, state, cache, ..PathsTable::default() }.relative_to(config)
    }
}

/// Returns false if the store was there already. Either way, the next `serve` expects this store.
pub fn create_store(config: &StoreConfig) -> Result<bool, Problem> {
    let (store, created) = match config.open_if_unserved(Keyring::default())? {
        Some(store) => (store, false),
        None => (config.create(Keyring::default())?, true),
    };
    config.mark_as_served(&store)?;
    Ok(created)
}

/// Creates the project around the config file `config`, and returns its handlers' names.
pub fn create_project(config: &Path, layout: &Layout) -> Result<Vec<String>> {
    let taken = || {
        Problem::already_exists(config)
            .help("`writgate check` tries it; for a new project, name another folder")
    };
    if config.symlink_metadata().is_ok() {
        return Err(taken().into());
    }
    let folder = files::folder_of(config);
    let paths = layout.paths_beside(config);
    files::create_folder(folder, Readers::Anyone)?;
    files::create_folder(&paths.policies, Readers::Anyone)?;
    files::create_folder(&paths.registry, Readers::Anyone)?;
    let ignored: &[_] = if layout.split {
        create_for_two_users(&paths)?;
        &["/credentials/", "/state/", "/cache/"]
    } else {
        files::create_folder(&paths.credentials, Readers::Owner)?;
        files::create_folder(&paths.state, Readers::Owner)?;
        &["/credentials/", "/state/"]
    };
    keep_out_of_git(&folder.join(".gitignore"), ignored)?;

    ROLES.iter().try_for_each(|&role| create_key(&paths, role))?;
    let login_key = Key::hmac(random()?).to_line();
    let login_file = paths.credentials_of(Role::Gate).join(writgate_config::LOGIN_KEY);
    files::create(&login_file, login_key.expose_secret().as_bytes(), Readers::Owner)?;
    files::create(&paths.policies.join("rules.cedar"), POLICY.as_bytes(), Readers::Anyone)?;
    let mut handlers = Vec::new();
    for component in writgate_sandbox::shipped() {
        let package = paths.registry().register(component, &Caps::default()).into_diagnostic()?;
        handlers.push(package.manifest.name);
    }
    // Write the config last, so that an `init` that was interrupted can be run again.
    if files::create(config, layout.config().as_bytes(), Readers::Anyone)? {
        Ok(handlers)
    } else {
        Err(taken().into())
    }
}

fn create_for_two_users(paths: &Paths) -> Result<(), Problem> {
    for role in ROLES {
        for own in [paths.credentials_of(role), paths.cache.join(role.as_str())] {
            files::create_folder(files::folder_of(&own), Readers::Anyone)?;
            files::create_folder(&own, Readers::Owner)?;
        }
    }
    files::create_folder(&paths.cache.join("reader"), Readers::Owner)?;
    // An existing state folder keeps its mode: a package or an operator has chosen it.
    if paths.state.exists() {
        return Ok(());
    }
    files::create_folder(&paths.state, Readers::Anyone)?;
    // Set-group-id, so that the files which one role creates are the other's too.
    fs::set_permissions(&paths.state, Permissions::from_mode(0o2770))
        .or_cannot("share", &paths.state)
}

/// Creates the role's signing key unless it exists, and with split roles its public half.
fn create_key(paths: &Paths, role: Role) -> Result<(), Problem> {
    let key = if paths.is_split() { Key::ed25519(random()?) } else { Key::hmac(random()?) };
    let secret = paths.secret_key(role);
    files::create(&secret, key.to_line().expose_secret().as_bytes(), Readers::Owner)?;
    if !paths.is_split() {
        return Ok(());
    }
    let kept = writgate_config::read_keys(&secret, Key::parse_file)?;
    let halves = kept.iter().filter_map(Key::public);
    let text: String = halves.map(|half| half.to_line().expose_secret().to_owned()).collect();
    files::create(&paths.public_key(role), text.as_bytes(), Readers::Anyone).map(drop)
}

fn keep_out_of_git(gitignore: &Path, patterns: &[&str]) -> Result<(), Problem> {
    files::create(gitignore, b"", Readers::Anyone)?;
    let mut text = fs::read_to_string(gitignore).or_cannot("read", gitignore)?;
    for &pattern in patterns {
        if !text.lines().any(|line| line == pattern) {
            let start = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
            text += &format!("{start}{pattern}\n");
        }
    }
    files::replace(gitignore, text.as_bytes())
}
