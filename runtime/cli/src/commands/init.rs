//! `writgate init`: lays out a new project, and overwrites nothing.

use std::{
    fs::{
        Permissions, {self},
    },
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use miette::{IntoDiagnostic, Result};
use secrecy::ExposeSecret;
use serde_json::json;
use writgate_config::{
    Config, Paths, PathsTable, ROLES,
    files::{
        Readers, {self},
    },
    random,
};
use writgate_core::{
    caps::Caps,
    keys::{Key, Keyring, Role},
};
use writgate_problem::{Exit, Problem};

use crate::context::Context;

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

const NEXT_STEPS: &str = "\
Next, in that folder:
  1. Put the target's token in a file, such as credentials/dns_token
  2. Append a [connections.NAME] and an [actions.\"NAME\"] to the config
  3. writgate handler pin ACTION HANDLER   (`writgate handler list` shows the handlers)
  4. writgate agent add NAME
  5. Write a `permit` in policies/rules.cedar
  6. writgate check, then writgate serve";

const NEXT_STEPS_SPLIT: &str = "\
Next, in that folder:
  1. Put the target's token in a file, such as credentials/executor/dns_token
  2. Append a [connections.NAME] and an [actions.\"NAME\"] to the config
  3. writgate handler pin ACTION HANDLER   (`writgate handler list` shows the handlers)
  4. writgate agent add NAME
  5. Write a `permit` in policies/rules.cedar
  6. Unless systemd or Kubernetes hands each role its own, for two users in one group:
       chown -R GATE_USER credentials/gate cache/gate
       chown -R EXECUTOR_USER credentials/executor cache/executor cache/reader
       chgrp GROUP state
  7. As each user: writgate check --role ROLE, then writgate serve --role ROLE";

/// Lay out a new project: a config, a signing key, and the shipped handlers
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  writgate init
  writgate init --split --state /var/lib/writgate --cache /var/cache/writgate /etc/writgate
  writgate init --store")]
pub(crate) struct Init {
    /// Where to put it [default: the current folder]
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
    /// In a project that exists, only create the store that its config names, or go on with the one
    /// that is there. A first `serve` does this by itself
    #[arg(long, conflicts_with = "Layout")]
    store: bool,
    #[command(flatten)]
    layout: Layout,
}

#[derive(clap::Args, Default)]
pub(crate) struct Layout {
    /// Give the gate and the executor each their own Ed25519 key, credentials and compiled code,
    /// so that they can run as two users
    #[arg(long)]
    split: bool,
    /// Keep the store there [default: `state`, beside the config]
    #[arg(long, value_name = "DIR", value_parser = absolute)]
    state: Option<String>,
    /// Keep compiled handlers there
    #[arg(long, value_name = "DIR", value_parser = absolute)]
    cache: Option<String>,
}

/// The user means it from the current folder, and the config would read it from its own.
fn absolute(path: &str) -> std::io::Result<String> {
    Ok(std::path::absolute(path)?.to_string_lossy().into())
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
        PathsTable { split: self.split, state, cache, ..PathsTable::default() }.beside(config)
    }
}

impl Init {
    pub(crate) fn run(self, context: &Context) -> Result<Exit> {
        let config = self.folder.map_or_else(
            || context.config_path().into(),
            |folder| folder.join(writgate_config::FILE_NAME),
        );
        if self.store {
            return create_store(&config, context);
        }
        let handlers = lay_out(&config, &self.layout)?;
        context.output.result(
            &json!({ "config": config.to_string_lossy(), "handlers": handlers }),
            format_args!(
                "Created {}. Registered handlers: {}.",
                config.display(),
                handlers.join(", ")
            ),
        )?;
        context.output.note(if self.layout.split { NEXT_STEPS_SPLIT } else { NEXT_STEPS });
        Ok(Exit::Success)
    }
}

fn create_store(config: &Path, context: &Context) -> Result<Exit> {
    let config = Config::load(config)?.store()?;
    let no_keys = || Keyring::new(Vec::new(), Vec::new());
    let (store, created) = match config.open_idle(no_keys())? {
        Some(store) => (store, false),
        None => (config.create(no_keys())?, true),
    };
    config.adopt(&store)?;
    let location = config.location();
    let said = if created { "Created an empty store at" } else { "Going on with the store at" };
    context.output.result(
        &json!({ "store": location, "created": created }),
        format_args!("{said} {location}."),
    )?;
    Ok(Exit::Success)
}

/// Creates the project around the config file `config`, and returns its handlers' names.
pub(crate) fn lay_out(config: &Path, layout: &Layout) -> Result<Vec<String>> {
    let taken = || {
        Problem::bad_input(
            "already-exists",
            format!("{} already exists; it was left as it is", config.display()),
        )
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
        handlers.push(
            paths.registry().register(component, &Caps::default()).into_diagnostic()?.manifest.name,
        );
    }
    // Last, so that an `init` that was cut short can be run again.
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
    // One that is there was made by a package or an operator, who has chosen its mode.
    if paths.state.exists() {
        return Ok(());
    }
    files::create_folder(&paths.state, Readers::Anyone)?;
    // Set-group-id, so that the files which one role creates are the other's too.
    fs::set_permissions(&paths.state, Permissions::from_mode(0o2770))
        .map_err(|error| Problem::file("share", &paths.state, &error))
}

/// Keeps a key that is there.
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
    let mut text =
        fs::read_to_string(gitignore).map_err(|error| Problem::file("read", gitignore, &error))?;
    for &pattern in patterns {
        if !text.lines().any(|line| line == pattern) {
            let start = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
            text += &format!("{start}{pattern}\n");
        }
    }
    files::replace(gitignore, text.as_bytes())
}
