//! `writgate connection`.

mod add;

use miette::Result;
use serde_json::json;
use writgate_admin::connections::oauth_login::{self, DEFAULT_PORT, Removed};
use writgate_core::{names::ConnectionName, text::visible};

use crate::{context::Context, table::Table};

#[derive(clap::Subcommand)]
pub(crate) enum ConnectionCommand {
    Add(Box<add::Add>),
    Login(Login),
    /// List the OAuth logins of connections, and the accounts that people have linked
    #[command(after_help = "Example:\n  writgate connection logins --json")]
    Logins,
    Logout(Logout),
}

/// Log a connection in by OAuth, in a browser; running executors use the login at once
#[derive(clap::Args)]
#[command(after_help = "\
The provider must return to http://127.0.0.1:PORT/callback/NAME. If the browser is on another \
machine, that page will not load: paste its address here.

On a personal connection, this login serves only guards, `check --online` and `handler import`.

Example:
  writgate connection login notes")]
pub(crate) struct Login {
    name: ConnectionName,
    /// Where the browser returns to
    #[arg(long, default_value_t = DEFAULT_PORT)]
    port: u16,
}

/// Remove a connection's login, or a person's linked account, and ask the provider to revoke it
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  writgate connection logout notes
  writgate connection logout gitea --person ann@example.com")]
pub(crate) struct Logout {
    name: ConnectionName,
    /// Their name, or what their provider calls them
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    person: Option<String>,
}

impl ConnectionCommand {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        match self {
            Self::Add(add) => add.run(context),
            Self::Login(login) => login.run(context).await,
            Self::Logins => list(context).await,
            Self::Logout(logout) => logout.run(context).await,
        }
    }
}

impl Login {
    async fn run(self, context: &Context) -> Result<()> {
        let (Self { name, port }, config) = (self, context.config()?);
        let begun = oauth_login::begin(&config, &name, port).await?;
        if let Some(file) = &begun.new_key {
            let file = visible(&file.display().to_string()).to_string();
            context.output.note(format_args!("Wrote {file}, which every executor needs."));
        }
        crate::output::to_stderr(format_args!(
            "Open this in a browser, and log in with the account that {name} is to use:\n\n  {}\n\n\
             Waiting for it to return to {}\nIf that page does not load, paste its address here.",
            begun.url(),
            begun.redirect_uri()
        ));
        let done = begun.finish().await?;
        if let Some(ends) = done.ends {
            context.output.warn(format_args!(
                "the provider gave no refresh token, so this login ends at {ends}; \
                 many give one only if `scope` has `offline_access`"
            ));
        }
        let result = json!({ "connection": name, "account": done.account, "ends": done.ends });
        let account = done.account.map(|it| format!(" as {}", visible(&it))).unwrap_or_default();
        context.output.result(&result, format_args!("Logged {name} in{account}."))
    }
}

async fn list(context: &Context) -> Result<()> {
    let mut table = Table::new(["CONNECTION", "PERSON", "STATE", "SINCE", "ACCOUNT"]);
    let mut all = Vec::new();
    for (key, link) in oauth_login::list(&context.config()?).await? {
        let [person, account] = [&key.person, &link.account].map(|it| it.as_deref().unwrap_or("-"));
        table.row([&key.connection, &person, &link.state, &link.since, &account]);
        all.push(json!({
            "connection": key.connection, "person": key.person, "state": link.state.to_string(),
            "since": link.since, "account": link.account,
        }));
    }
    context.output.result(&json!({ "logins": all }), table.to_string().trim_end())
}

fn describe(Removed { key, is_revoked }: &Removed) -> String {
    let whose =
        key.person.as_ref().map(|name| format!(" of {}", visible(name))).unwrap_or_default();
    let provider = match is_revoked {
        true => "Its provider has revoked it.",
        false => "Its provider has not revoked it; that can be done there.",
    };
    format!("Removed the login{whose} for {}. {provider}", key.connection)
}

impl Logout {
    async fn run(self, context: &Context) -> Result<()> {
        let removed =
            oauth_login::remove(&context.config()?, &self.name, self.person.as_deref()).await?;
        let all =
            removed.iter().map(|it| json!({ "person": it.key.person, "revoked": it.is_revoked }));
        context.output.result(
            &json!({ "connection": self.name, "removed": Vec::from_iter(all) }),
            Vec::from_iter(removed.iter().map(describe)).join("\n"),
        )
    }
}

/// After `person remove`, which has succeeded whatever becomes of this.
pub(super) async fn unlink_person(context: &Context, name: &str) -> Result<()> {
    // The command has warned of a config that does not load.
    let Ok(config) = context.config() else { return Ok(()) };
    match oauth_login::remove_persons(&config, name).await {
        Ok(removed) => removed.iter().for_each(|each| context.output.note(describe(each))),
        Err(problem) => context.output.warn(format_args!(
            "accounts that they have linked stay usable until you run `writgate connection logout`: {problem}"
        )),
    }
    Ok(())
}
