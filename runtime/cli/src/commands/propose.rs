//! `writgate propose`: does by hand what an agent does.

use std::{
    ffi::OsString,
    fs,
    io::{
        Read, {self},
    },
    path::{Path, PathBuf},
    time::Duration,
};

use miette::Result;
use serde_json::{Map, Value};
use writgate_api::agents::Submission;
use writgate_config::Holder;
use writgate_core::{code::Code, text::excerpt};
use writgate_problem::{CommandCode, Exit, FileResult, Problem};

use crate::{
    context::Context,
    server_options::{ServerOptions, seconds},
};

/// The server has the real cap; this one only keeps the parser's stack safe.
const MAX_NESTING: usize = 100;

/// Propose an action with an agent's key, and wait for the outcome
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  writgate propose billing.refund.issue charge=ch_123 amount=2000 --reason 'Arrived broken'
  writgate propose ticket.create repository=acme/app title=Hi body=Hello 'labels:=[\"bug\"]' --reason Test
  writgate propose dns.record.update @params.json --reason 'New host' --wait 0

The exit code says how it ended: 0 executed, 3 denied, 4 failed, 5 unconfirmed, 6 no outcome yet,
9 accepted.")]
pub(crate) struct Propose {
    action: String,
    /// NAME=TEXT and NAME:=JSON pairs, or one JSON object: as it is, as @FILE, or as - for stdin
    params: Vec<String>,

    /// Why, for the person who decides and for the audit log
    #[arg(long)]
    reason: OsString,
    /// The text that led to the proposal
    #[arg(long, value_name = "TEXT")]
    source: Option<OsString>,
    /// Read that text from a file
    #[arg(long, value_name = "FILE", conflicts_with = "source")]
    source_file: Option<PathBuf>,
    /// The conversation that it belongs to
    #[arg(long)]
    session: Option<String>,
    /// The turn of that conversation, which limits can count by
    #[arg(long)]
    turn: Option<String>,
    /// For whom the agent acts
    #[arg(long)]
    actor: Option<String>,
    /// Refuse the proposal unless its plan has this target
    #[arg(long)]
    target: Option<String>,
    /// Makes it safe to run this command again
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
    /// How long to wait for the outcome. It returns at once if a person must decide
    #[arg(long, default_value = "30", value_name = "SECONDS", value_parser = seconds)]
    wait: Duration,

    #[command(flatten)]
    server: ServerOptions,
}

impl Propose {
    pub(crate) fn run(self, context: &Context) -> Result<Exit> {
        // Scripts cut these two texts to a length, which can end inside a character.
        let reason = self.reason.to_string_lossy();
        let source = match self.source_file {
            Some(file) => Some(String::from_utf8_lossy(&read(&file)?).into_owned()),
            None => self.source.map(|text| text.to_string_lossy().into_owned()),
        };
        let body = Submission {
            action: self.action,
            params: params(&self.params)?,
            reason: reason.into(),
            source,
            session: self.session,
            turn: self.turn,
            actor: self.actor,
            target: self.target,
            agent_id: None,
            idempotency_key: self.idempotency_key,
        };
        let reply =
            self.server.connect(context, Some(Holder::Agent))?.post(None, &body, self.wait)?;
        context.output.outcome(&reply)?;
        if reply.has_no_outcome() {
            let id = reply.proposal_id;
            context.output.note(format_args!("`writgate show {id} --wait 10m` waits for it."));
        }
        Ok(reply.exit())
    }
}

fn read(path: &Path) -> Result<Vec<u8>, Problem> {
    let mut piped = Vec::new();
    let bytes = match path == "-" {
        true => io::stdin().read_to_end(&mut piped).map(|_| piped),
        false => fs::read(path),
    };
    bytes.or_cannot("read", path)
}

fn parse_json(json: impl AsRef<[u8]>, what: &str) -> Result<Value, Problem> {
    writgate_schema::json::parse(json.as_ref(), MAX_NESTING)
        .map_err(|error| Problem::bad_input(error.code(), format!("{what}: {error}")))
}

/// A text is enough for a number or a flag too: the server knows each field's type.
pub(super) fn params(arguments: &[String]) -> Result<Value, Problem> {
    match arguments {
        [only] if only.trim_start().starts_with('{') => return parse_json(only, "params"),
        [only] if only == "-" || only.starts_with('@') => {
            let path = only.strip_prefix('@').unwrap_or(only);
            return parse_json(read(Path::new(path))?, path);
        }
        _ => {}
    }
    let mut params = Map::new();
    for argument in arguments {
        let Some((name, value)) = argument.split_once('=') else {
            let message = format!("`{}` is not NAME=VALUE", excerpt(argument, 60));
            return Err(Problem::bad_input(CommandCode::Usage, message).help(
                "give the params as pairs like ttl=300, or as one JSON object in single quotes",
            ));
        };
        let (name, value) = match name.strip_suffix(':') {
            Some(name) => (name, parse_json(value, name)?),
            None => (name, value.into()),
        };
        if params.insert(name.into(), value).is_some() {
            let message = format!("`{}` is given twice", excerpt(name, 60));
            return Err(Problem::bad_input(Code::DuplicateKey, message));
        }
    }
    Ok(params.into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn params_are_pairs_or_one_object_and_no_name_counts_twice() {
        for (arguments, expected) in [
            (&[][..], Some(json!({}))),
            (
                &["ttl=300", "value=v=spf1 -all"],
                Some(json!({ "ttl": "300", "value": "v=spf1 -all" })),
            ),
            (&[r#"labels:=["a"]"#, "body=a:=b"], Some(json!({ "labels": ["a"], "body": "a:=b" }))),
            (&[r#" {"value":"a=b"}"#], Some(json!({ "value": "a=b" }))),
            (&[r#"{"amount":1,"amount":9}"#], None),
            (&["amount=1", "amount:=9"], None),
            (&[r#"{"zone":"#], None),
            (&["ttl", "300"], None),
        ] {
            let arguments: Vec<_> = arguments.iter().map(ToString::to_string).collect();
            assert_eq!(params(&arguments).ok(), expected, "{arguments:?}");
        }
    }
}
