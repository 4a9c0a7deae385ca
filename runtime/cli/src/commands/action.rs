//! `writgate action add`.

use miette::Result;
use serde_json::json;
use writgate_authoring::{
    actions::{self, Added, NewAction},
    pins::title,
};
use writgate_core::{
    names::{ActionName, AgentName, ConnectionName},
    text::visible,
};

use crate::context::Context;

#[derive(clap::Subcommand)]
pub(crate) enum ActionCommand {
    Add(Add),
}

/// Build, test, register and pin a handler as a new action, and print a starter rule
#[derive(clap::Args)]
#[command(after_help = "\
It changes no policy. What it prints on stdout is the starter rule alone, which sends every proposal
to a person.

A folder is built first, and wins over a registered handler of its name. A folder or a packed file
must pass its cases.toml. Nothing is written if a check fails, or if a rule or a limit would cover
the action and does not fit it. It warns of each `permit` that already covers the action.

A running server loads the action on SIGHUP. To change or remove one, edit the config.

Examples:
  writgate action add ticket.comment --handler handlers/issue-create-comment --connection gitea
  writgate action add dns.record.update --handler powerdns-record --connection dns \\
      --setting zones=example.com,example.org >> policies/rules.cedar
  writgate action add home.light.set --handler hass-light --connection home \\
      --setting rooms.hall=light.hall")]
pub(crate) struct Add {
    /// What agents and rules will call it, such as ticket.comment
    name: ActionName,
    /// A handler's folder, a packed file, or a shipped or registered handler
    #[arg(long, value_name = "FOLDER|FILE|NAME")]
    handler: String,
    /// A connection of the config
    #[arg(long, value_name = "NAME")]
    connection: ConnectionName,
    /// A setting of the handler. For a list, KEY=A,B or the option again; for a table, KEY.NAME=A,B;
    /// for an exact value, KEY:=JSON
    #[arg(long = "setting", value_name = "KEY=VALUE")]
    settings: Vec<String>,
    /// The action only stops something, so no limit or other write holds it up
    #[arg(long)]
    halt: bool,
    /// Whom the starter rule permits [default: the config's only agent, or else every agent]
    #[arg(long = "agent", value_name = "NAME")]
    agents: Vec<AgentName>,
}

impl ActionCommand {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        let Self::Add(Add { name, handler, connection, settings, halt, agents }) = self;
        let (config, output) = (context.config()?, context.output);
        let new = NewAction { name, handler, connection, settings, halt, agents };
        let announce = |source: &str| output.note(format_args!("Compiling {source}"));
        let Added { package, cases_passed, permits, starter_rule } =
            actions::add(&config, &new, announce, &context.warn()).await?;

        let NewAction { name, connection, .. } = new;
        let tested =
            cases_passed.map(|count| format!(" It passed {count} tests.")).unwrap_or_default();
        output.note(format_args!(
            "Added {name} on {connection}, pinned to {}.{tested}",
            title(&package)
        ));
        for permit in permits.iter().flatten() {
            output.warn(format_args!(
                "the rule `{}` ({}:{}) already permits {name}; unless that is meant, narrow it \
                 or add the starter rule before a server loads this config",
                visible(&permit.id),
                visible(&permit.file),
                permit.line
            ));
        }
        output.note(format_args!(
            "The policy was not changed. With this rule in a .cedar file in {}, a person decides each proposal:",
            config.paths.policies.display()
        ));
        let result = json!({
            "action": name, "connection": connection, "name": package.manifest.name,
            "version": package.manifest.version, "digest": package.digest,
            "tests_passed": cases_passed, "permits": permits, "starter_rule": starter_rule,
        });
        // The empty line keeps it apart from what is in the file that it is appended to.
        output.result(&result, format_args!("\n{starter_rule}"))?;
        output.note("\nThen run `writgate check`. A running server loads both on SIGHUP.");
        Ok(())
    }
}
