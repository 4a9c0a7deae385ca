//! `writgate propose`: does by hand what an agent does.

use std::{
    ffi::OsString,
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
    time::Duration,
};

use miette::Result;
use serde_json::{Map, Value, json};
use writgate_api::{agents::Submission, batches::BatchSubmission};
use writgate_client::Route;
use writgate_config::Holder;
use writgate_core::{
    code::Code,
    text::{excerpt, is_utf16},
};
use writgate_problem::{CommandCode, Exit, FileResult, Problem};

use crate::{
    context::Context,
    server_options::{ServerOptions, seconds},
};

/// The server has the real cap; this one only keeps the parser's stack safe.
const MAX_NESTING: usize = 100;

/// Propose an action or a batch with an agent's key, and wait for the outcome
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  writgate propose billing.refund.issue charge=ch_123 amount=2000 --reason 'Arrived broken'
  writgate propose ticket.create repository=acme/app title=Hi body=Hello 'labels:=[\"bug\"]' --reason Test
  writgate propose dns.record.update @params.json --reason 'New host' --wait 0
  writgate propose --steps @migration.json --reason 'Move the shop to its new host'

The exit code says how it ended: 0 executed, 3 denied, 4 failed, 5 unconfirmed, 6 no outcome yet,
9 accepted.")]
pub(crate) struct Propose {
    #[arg(required_unless_present = "steps")]
    action: Option<String>,
    /// NAME=TEXT and NAME:=JSON pairs, or one JSON object: as it is, as @FILE, or as - for stdin
    params: Vec<String>,

    /// Propose a batch: a JSON list of {"action", "params"}, as it is, as @FILE, or as - for stdin
    #[arg(long, value_name = "JSON", conflicts_with_all = ["action", "target"])]
    steps: Option<String>,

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
        let Self { session, turn, actor, target, idempotency_key, .. } = self;
        let reason = reason.into();
        let (route, body) = match &self.steps {
            Some(steps) => {
                let steps = json_argument(steps, "steps")?;
                let batch = BatchSubmission {
                    steps,
                    reason,
                    source,
                    session,
                    turn,
                    actor,
                    idempotency_key,
                };
                (Route::NewBatch, json!(batch))
            }
            None => {
                let (action, params) = (self.action.unwrap_or_default(), params(&self.params)?);
                let one = Submission {
                    action,
                    params,
                    reason,
                    source,
                    session,
                    turn,
                    actor,
                    target,
                    agent_id: None,
                    idempotency_key,
                };
                (Route::NewProposal, json!(one))
            }
        };
        let reply =
            self.server.connect(context, Some(Holder::Agent))?.post(route, &body, self.wait)?;
        context.output.outcome(&reply)?;
        if reply.has_no_outcome() {
            let id = reply.id;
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
    // Read as UTF-8, a source text would reach approvers with a zero byte after each letter.
    let text = bytes.and_then(|bytes| match is_utf16(&bytes) {
        true => Err(io::Error::new(io::ErrorKind::InvalidData, "it is in UTF-16")),
        false => Ok(bytes),
    });
    text.or_cannot("read", path)
}

fn parse_json(json: impl AsRef<[u8]>, what: &str) -> Result<Value, Problem> {
    writgate_schema::json::parse(json.as_ref(), MAX_NESTING).map_err(|error| {
        let problem = Problem::bad_input(error.code(), format!("{what}: {error}"));
        match json.as_ref().trim_ascii() {
            [] => problem.help("it is empty"),
            [b'`' | b'/' | b'#', ..] => {
                problem.help("give the JSON alone, without a code fence or comments")
            }
            _ => problem,
        }
    })
}

/// JSON as it is, as `@FILE`, or as `-` for stdin.
fn json_argument(argument: &str, what: &str) -> Result<Value, Problem> {
    match argument.strip_prefix('@').or((argument == "-").then_some(argument)) {
        Some(path) => parse_json(read(Path::new(path))?, path),
        None => parse_json(argument, what),
    }
}

/// A text is enough for a number or a flag too: the server knows each field's type.
pub(super) fn params(arguments: &[String]) -> Result<Value, Problem> {
    if let [only] = arguments
        && (only.trim_start().starts_with('{') || only == "-" || only.starts_with('@'))
    {
        return json_argument(only, "params");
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
