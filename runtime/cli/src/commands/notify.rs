//! `writgate notify`: tries the channels of `[[notify]]`.

use std::time::SystemTime;

use miette::Result;
use serde_json::json;
use writgate_config::Config;
use writgate_core::{code::Code, keys::Role};
use writgate_problem::{CommandCode, Problem};

use crate::{context::Context, table::Table};

#[derive(clap::Subcommand)]
pub(crate) enum NotifyCommand {
    /// Send a test message, and say whether it was taken. It needs no running server
    #[command(
        after_help = "Examples:\n  writgate notify test\n  writgate notify test finance-mail"
    )]
    Test {
        /// Only this channel [default: all]
        name: Option<String>,
    },
}

impl NotifyCommand {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        let Self::Test { name } = self;
        let config = Config::load_for(context.config_path(), Some(Role::Gate))?;
        let mut channels = config.channels(None)?;
        channels.retain(|channel| name.as_ref().is_none_or(|name| name == channel.name()));
        if channels.is_empty() {
            let named = name.as_ref().map(|name| format!(" named `{name}`")).unwrap_or_default();
            let known = config.tables.notify.iter().map(|table| table.name());
            let problem =
                Problem::bad_input(Code::UnknownName, format!("the config has no channel{named}"));
            Err(problem.suggest(&name.unwrap_or_default(), known, "add a table [[notify]]"))?;
        }

        let (mut table, mut results) = (Table::new(["CHANNEL", "RESULT"]), Vec::new());
        let mut failures = 0;
        for channel in &channels {
            let sent = channel.send_test(SystemTime::now().into()).await;
            let error = sent.err().map(|failure| failure.to_string());
            failures += usize::from(error.is_some());
            table.row([&channel.name(), &error.as_deref().unwrap_or("sent")]);
            results
                .push(json!({ "name": channel.name(), "sent": error.is_none(), "error": error }));
        }
        context.output.result(&json!({ "channels": results }), table)?;
        if failures > 0 {
            let message = format!("{failures} of the channels did not take it");
            Err(Problem::other(CommandCode::NotSent, message))?;
        }
        Ok(())
    }
}
