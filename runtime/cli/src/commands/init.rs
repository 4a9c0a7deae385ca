//! `writgate init`: lays out a new project, and overwrites nothing.

use std::{
    fs,
    path::{Path, PathBuf},
};

use miette::{IntoDiagnostic, Result};
use secrecy::ExposeSecret;
use serde_json::json;
use writgate_core::{caps::Caps, keys::Key};

use super::{Context, random};
use crate::{
    config::{self, Paths},
    exit::Exit,
    files::{self, Readers},
    problem::Problem,
};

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
state = "state"
"#;

const POLICY: &str = r#"// Every *.cedar file in this folder is loaded. An agent may do only what a `permit` allows:
//
// @id("bot-updates-dns")
// permit (principal == Agent::"bot", action == Action::"dns.record.update", resource);
"#;

const IGNORED: [&str; 2] = ["/credentials/", "/state/"];

const NEXT_STEPS: &str = "\
Next, in that folder:
  1. Put the target's token in a file, such as credentials/dns_token
  2. Append a [connections.NAME] and an [actions.\"NAME\"] to the config
  3. writgate handler pin ACTION HANDLER   (`writgate handler list` shows the handlers)
  4. writgate agent add NAME
  5. Write a `permit` in policies/rules.cedar
  6. writgate check, then writgate serve";

/// Lay out a new project: a config, a signing key, and the shipped handlers
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  writgate init\n  writgate init /etc/writgate")]
pub(crate) struct Init {
    /// Where to put it [default: the current folder]
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
}

impl Init {
    pub(crate) fn run(self, context: &Context) -> Result<Exit> {
        let config = self
            .folder
            .map_or_else(|| context.config_path().into(), |folder| folder.join(config::FILE_NAME));
        let handlers = lay_out(&config)?;
        context.output.result(
            &json!({ "config": config.to_string_lossy(), "handlers": handlers }),
            format_args!(
                "Created {}. Registered handlers: {}.",
                config.display(),
                handlers.join(", ")
            ),
        )?;
        context.output.note(NEXT_STEPS);
        Ok(Exit::Success)
    }
}

/// Creates the project around the config file `config`, and returns its handlers' names.
pub(crate) fn lay_out(config: &Path) -> Result<Vec<String>> {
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
    let paths = Paths::default_beside(config);
    files::create_folder(folder, Readers::Anyone)?;
    files::create_folder(&paths.policies, Readers::Anyone)?;
    files::create_folder(&paths.registry, Readers::Anyone)?;
    files::create_folder(&paths.credentials, Readers::Owner)?;
    files::create_folder(&paths.state, Readers::Owner)?;
    keep_secrets_out_of_git(&folder.join(".gitignore"))?;

    for name in [config::SIGNING_KEY, config::LOGIN_KEY] {
        let key = Key::hmac(random()?).to_line();
        files::create(
            &paths.credentials.join(name),
            key.expose_secret().as_bytes(),
            Readers::Owner,
        )?;
    }
    files::create(&paths.policies.join("rules.cedar"), POLICY.as_bytes(), Readers::Anyone)?;
    let mut handlers = Vec::new();
    for component in writgate_sandbox::shipped() {
        handlers.push(
            paths.registry().register(component, &Caps::default()).into_diagnostic()?.manifest.name,
        );
    }
    // Last, so that an `init` that was cut short can be run again.
    if files::create(config, CONFIG.as_bytes(), Readers::Anyone)? {
        Ok(handlers)
    } else {
        Err(taken().into())
    }
}

fn keep_secrets_out_of_git(gitignore: &Path) -> Result<(), Problem> {
    files::create(gitignore, b"", Readers::Anyone)?;
    let mut text =
        fs::read_to_string(gitignore).map_err(|error| Problem::file("read", gitignore, &error))?;
    for pattern in IGNORED {
        if !text.lines().any(|line| line == pattern) {
            let start = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
            text += &format!("{start}{pattern}\n");
        }
    }
    files::replace(gitignore, text.as_bytes())
}
