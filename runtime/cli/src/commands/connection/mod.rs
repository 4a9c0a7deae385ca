//! `writgate connection`.

mod add;

use miette::Result;
use serde_json::json;
use writgate_admin::connections::oauth_login::{self, DEFAULT_PORT, Removed};
use writgate_core::{link::LoginKey, names::ConnectionName, text::visible};

use crate::context::Context;

#[derive(clap::Subcommand)]
pub(crate) enum ConnectionCommand {
    Add(Box<add::Add>),
    Login(Login),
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
    /// Their name, as the pages and the audit log show it
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    person: Option<String>,
}

impl ConnectionCommand {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        match self {
            Self::Add(add) => add.run(context),
            Self::Login(login) => login.run(context).await,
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
        let ends = begun.finish().await?;
        if let Some(ends) = ends {
            context.output.warn(format_args!(
                "the provider gave no refresh token, so this login ends at {ends}; \
                 many give one only if `scope` has `offline_access`"
            ));
        }
        let result = json!({ "connection": name, "ends": ends });
        context.output.result(&result, format_args!("Logged {name} in."))
    }
}

impl Logout {
    async fn run(self, context: &Context) -> Result<()> {
        let key = LoginKey { connection: self.name, person: self.person };
        let Removed { is_revoked } = oauth_login::remove(&context.config()?, &key).await?;
        let provider = match is_revoked {
            true => "Its provider has revoked it.",
            false => "Its provider has not revoked it; you can do that there.",
        };
        context.output.result(
            &json!({ "connection": key.connection, "person": key.person, "revoked": is_revoked }),
            format_args!("Removed the login for {}. {provider}", key.connection),
        )
    }
}
