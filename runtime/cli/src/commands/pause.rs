//! `writgate pause` and `resume`: set the flag in the store itself, so that they need no server.

use miette::{IntoDiagnostic, Result};
use serde_json::json;
use writgate_config::StoreConfig;
use writgate_core::{
    keys::Role,
    names::{ActionName, AgentName, ConnectionName},
    pause::PauseScope,
};
use writgate_problem::{CommandCode, Problem};
use writgate_store::{Lock, Turn, Tx};

use crate::{context::Context, table::Table};

const STOPS: &str = "\
There are four ways to stop writes. Each works alone, and each leaves read actions alive:

  STOP                  HOW                                      HOLDS
  The flag              writgate pause                           before the next write
                        or `enabled = false` in the config       after SIGHUP or a start
  No writing process    run only `writgate serve --reads-only`   once the writer has stopped
  Write path cut        block the connection's `url`;            once the network says no
                        reads use its `read_url`
  Credential revoked    revoke its `auth` at the target;         once the target says no
                        reads use its `read_auth`

A write that a stop refuses is denied. It is not queued, and does not run on resume.

Examples:
  writgate pause --reason 'Refunds look wrong'
  writgate pause --agent support-bot
  writgate pause --list";

/// Stop all writes, or those of one agent, action or connection. It needs no running server
#[derive(clap::Args)]
#[command(after_help = STOPS)]
pub(crate) struct Pause {
    #[command(flatten)]
    scope: Scope,
    /// Why. Agents are told this
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Pause a name even if the config does not have it
    #[arg(long)]
    force: bool,
    /// Only show what is paused
    #[arg(long, conflicts_with_all = ["Scope", "reason", "force"])]
    list: bool,
}

/// Lift a pause
#[derive(clap::Args)]
#[command(after_help = "\
Without options it lifts the pause of all writes, and leaves narrower ones.

Examples:
  writgate resume
  writgate resume --agent support-bot
  writgate resume --all")]
pub(crate) struct Resume {
    #[command(flatten)]
    scope: Scope,
    /// Lift every pause, the narrower ones too
    #[arg(long, conflicts_with = "Scope")]
    all: bool,
}

#[derive(clap::Args)]
#[group(multiple = false)]
struct Scope {
    /// Only this agent's writes
    #[arg(long, value_name = "NAME")]
    agent: Option<AgentName>,
    /// Only this action's writes
    #[arg(long, value_name = "NAME")]
    action: Option<ActionName>,
    /// Only the writes to this connection
    #[arg(long, value_name = "NAME")]
    connection: Option<ConnectionName>,
}

impl Scope {
    fn parse(self) -> Result<PauseScope, Problem> {
        PauseScope::of(self.agent, self.action, self.connection).ok_or_else(|| {
            Problem::bad_input(CommandCode::Usage, "name one agent, action or connection")
        })
    }
}

impl Pause {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        if self.list {
            return change(context, |_, _, _| Ok(String::new())).await;
        }
        let scope = self.scope.parse()?;
        if !self.force {
            writgate_admin::pause::check_name(context.config_path(), &scope, &context.warn())?;
        }
        change(context, move |tx, by, role| {
            Ok(format!("Paused {}. Reads go on.", tx.pause(scope, by, self.reason, role)?.scope))
        })
        .await
    }
}

impl Resume {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        let named = self.scope.parse()?;
        change(context, move |tx, by, role| {
            let mut said = String::new();
            for pause in tx.pauses()?.into_iter().filter(|pause| self.all || pause.scope == named) {
                tx.resume(&pause.scope, by, role)?;
                said += &format!("Resumed {}.\n", pause.scope);
            }
            Ok(if said.is_empty() && !self.all {
                format!("There was no pause of {named}.")
            } else {
                said
            })
        })
        .await
    }
}

/// Runs `job`, which says what it did, and shows the pauses that hold afterwards.
async fn change(
    context: &Context,
    job: impl FnOnce(&mut Tx, &str, Role) -> writgate_store::Result<String> + Send + 'static,
) -> Result<()> {
    let config = StoreConfig::load_lenient(context.config_path())?;
    let keys = config.paths.keyring()?;
    // Either role's user can stop writes, and signs the audit entry with the key that it has.
    let role = keys.signer();
    let store = config.open(keys)?;
    let by = writgate_admin::operator();
    let changed = store.write(Turn::URGENT.locking(Lock::Pauses), move |tx| {
        Ok((job(tx, &by, role)?, tx.pauses()?))
    });
    let (said, pauses) = changed.await.map_err(Problem::from)?;

    let mut text = if said.is_empty() { said } else { format!("{}\n", said.trim_end()) };
    if pauses.is_empty() {
        text += "Nothing is paused.";
    } else {
        let mut table = Table::new(["PAUSED", "SINCE", "BY", "REASON"]);
        for pause in &pauses {
            let reason = pause.reason.as_deref().unwrap_or_default();
            table.row([&pause.scope, &pause.at, &pause.by, &reason]);
            for again in &pause.repeats {
                let reason = again.reason.as_deref().unwrap_or_default();
                table.row([&"and again", &again.at, &again.by, &reason]);
            }
        }
        text += &table.to_string();
    }
    context.output.result(&json!({ "pauses": pauses, "store": config.location() }), text)?;
    // The operator may be in a copy of the project, while the server runs from another folder.
    if !store.is_in_use().await.unwrap_or(true) {
        let config = std::path::absolute(context.config_path()).into_diagnostic()?;
        context.output.warn(format_args!(
            "no server is running on this store, which {} names; one that runs with another config \
             is not affected",
            config.display()
        ));
    }
    Ok(())
}
