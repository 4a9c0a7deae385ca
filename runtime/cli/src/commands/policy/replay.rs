//! `writgate policy replay`

use std::{fmt, path::PathBuf};

use miette::Result;
use writgate_authoring::policy::{
    Change, Project, Selection, Totals, {self},
};
use writgate_config::Config;
use writgate_core::{
    names::{ActionName, AgentName},
    time::Timestamp,
};

use crate::{context::Context, table::Table};

const LISTED: usize = 20;

/// List the stored decisions that a policy would change, and the escalation rate before and after
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  writgate policy replay                    After an edit in the policies folder
  writgate policy replay candidate/ --since 30d
  writgate policy replay candidate/ --against policies/ --all

It only reads, and can run beside a server.

Only policy is replayed, with each proposal's own facts and time. An escalation by a limit counts as
allowed. An agent has the attributes that it had then, and any that it was given since.

It counts and leaves out proposals that ended before policy was asked, no longer fit the pinned
handler, or fail their signature; and without --against, those that a pause, a limit or a cap
refused at once. An attempt at an action outside the agent's scope is only in the audit log.")]
pub(crate) struct Replay {
    /// A folder or a file that holds the whole candidate policy [default: the project's]
    #[arg(value_name = "PATH")]
    candidate: Option<PathBuf>,

    /// Compare with these rules, not with what was decided at the time
    #[arg(long, value_name = "PATH")]
    against: Option<PathBuf>,
    /// Only proposals since then, like 30d, 2030-01-31 (from midnight UTC) or 2030-01-31T09:00:00+01:00
    #[arg(long, value_name = "WHEN", value_parser = crate::commands::past_time)]
    since: Option<Timestamp>,
    /// Only this agent's
    #[arg(long, value_name = "NAME")]
    agent: Option<AgentName>,
    /// Only this action's
    #[arg(long, value_name = "NAME")]
    action: Option<ActionName>,
    /// Print every change as it is found, not only the newest 20
    #[arg(long)]
    all: bool,
}

impl Replay {
    pub(super) async fn run(self, context: &Context, config: &Config) -> Result<()> {
        let (output, warn) = (context.output, &context.warn());
        let project = Project::load(config, self.candidate.as_deref(), warn)?;
        let only = Selection { since: self.since, agent: self.agent, action: self.action };
        let mut replay = policy::Replay::new(&project, self.against.as_deref(), only, warn)?;
        let (mut totals, mut newest) = (Totals::default(), Vec::new());
        while !output.reader_left()
            && let Some(changes) = replay.next_page(&mut totals).await?
        {
            match self.all {
                true => changes.iter().try_for_each(|change| output.result(change, change))?,
                false => newest.extend(changes.into_iter().take(LISTED - newest.len())),
            }
        }
        if !totals.has_found_any {
            output.warn("no stored proposal fits; check --agent, --action and --since");
        }
        if self.all && !output.json && totals.changed() > 0 {
            output.line("")?;
        }
        output.result(&totals.to_json(&newest), fmt::from_fn(|f| describe(&totals, &newest, f)))
    }
}

fn describe(totals: &Totals, newest: &[Change], f: &mut fmt::Formatter<'_>) -> fmt::Result {
    newest.iter().try_for_each(|change| writeln!(f, "{change}"))?;
    match totals.changed() - newest.len() as u64 {
        _ if newest.is_empty() => {}
        0 => writeln!(f)?,
        more => writeln!(f, "… and {more} more; --all lists them\n")?,
    }
    if !totals.kinds.is_empty() {
        let mut kinds = Table::new(["CHANGES", "ACTION", "BEFORE", "AFTER"]);
        for ((action, before, after), count) in &totals.kinds {
            let [before, after] = [before, after].map(|it| format!("{it} ({})", it.rule_names()));
            kinds.row([count, action, &before, &after]);
        }
        writeln!(f, "{kinds}")?;
    }
    let mut answers = Table::new(["", "ALLOW", "ESCALATE", "BLOCK", "ESCALATION RATE"]);
    for (name, it) in [("before", &totals.before), ("after", &totals.after)] {
        let rate = format!("{:.1}%", 100.0 * it.escalation_rate());
        answers.row([&name, &it.allow, &it.escalate, &it.block, &rate]);
    }
    let (changed, total) = (totals.changed(), totals.after.total());
    writeln!(f, "{answers}\n{changed} of {total} decisions would change.")?;
    if totals.denied_now_allowed > 0 {
        writeln!(f, "{} that a person denied would be allowed.", totals.denied_now_allowed)?;
    }
    totals.skipped.iter().try_for_each(|(why, count)| writeln!(f, "{count} left out: {why}."))
}
