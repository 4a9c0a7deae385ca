//! The options of every command that talks to a running server.

use std::{path::PathBuf, time::Duration};

use writgate_client::{Client, Options};
use writgate_config::Holder;
use writgate_core::time::{BadPeriod, Period};
use writgate_problem::Problem;

use crate::context::Context;

/// Which server to ask, and with which key.
#[derive(clap::Args)]
#[command(next_help_heading = "Server")]
pub(crate) struct ServerOptions {
    /// The listener to ask [default: the one in the config, or on the default port, that fits the key]
    #[arg(long, env = "WRITGATE_URL")]
    url: Option<String>,

    /// Read the key from this file, not from WRITGATE_KEY
    #[arg(long, env = "WRITGATE_KEY_FILE", value_name = "FILE")]
    key_file: Option<PathBuf>,

    /// For an agent: send the token in this file, of the person for whom it acts
    #[arg(long, env = "WRITGATE_ACTOR_FILE", value_name = "FILE")]
    actor_file: Option<PathBuf>,

    /// Trust only the certificates in this PEM file for an https listener
    #[arg(long, env = "WRITGATE_CA_FILE", value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

impl ServerOptions {
    pub(crate) fn connect(
        &self,
        context: &Context,
        needs: Option<Holder>,
    ) -> Result<Client, Problem> {
        let options = Options {
            url: self.url.as_deref(),
            config: context.has_config().then(|| context.config_path()),
            key_file: self.key_file.as_deref(),
            actor_file: self.actor_file.as_deref(),
            ca_file: self.ca_file.as_deref(),
        };
        options.connect(needs)
    }
}

/// For `--wait`: seconds, as the API takes them, or a length of time with its unit.
pub(crate) fn seconds(text: &str) -> Result<Duration, BadPeriod> {
    let period = text.parse().or_else(|error| format!("{text}s").parse().map_err(|_| error));
    period.map(|Period(period)| period)
}
