//! `writgate status`: what the status page shows.

use std::{fmt, time::Duration};

use miette::Result;
use writgate_api::{
    in_force::{Digests, InForce},
    status::{Figures, Sighting},
};
use writgate_config::Holder;
use writgate_core::{
    digest::Digest,
    text::visible,
    time::{Period, Timestamp},
};

use crate::{context::Context, server_options::ServerOptions, table::Table};

/// Show pauses, what waits for people, what is in force, and the figures, with a person's key
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  writgate status
  writgate status --json | jq .pending.oldest.age_seconds")]
pub(crate) struct Status {
    #[command(flatten)]
    server: ServerOptions,
}

impl Status {
    pub(crate) fn run(self, context: &Context) -> Result<()> {
        let json = self.server.connect(context, Some(Holder::Person))?.status()?;
        let status = writgate_client::parse(&json, "that is no status")?;
        context.output.result(&json, fmt::from_fn(|f| describe(&status, f)))
    }
}

fn describe(status: &writgate_api::status::Status, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    match &status.stopped {
        Some(stop) => writeln!(f, "{}", visible(&stop.message))?,
        None if status.pauses.is_empty() => writeln!(f, "Nothing is paused.")?,
        None => {}
    }
    for pause in &status.pauses {
        let repeats = pause.repeats.iter().map(|each| (&each.by, " again", each.at, &each.reason));
        for (by, again, at, reason) in
            [(&pause.by, "", pause.at, &pause.reason)].into_iter().chain(repeats)
        {
            let reason = reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
            let line = format!("{by} paused {}{again} at {at}{reason}", pause.scope);
            writeln!(f, "{}", visible(&line))?;
        }
    }
    for fault in &status.faults {
        writeln!(f, "{}", visible(&fault.message))?;
    }
    for pin in &status.outdated_pins {
        writeln!(f, "{}", visible(&pin.to_string()))?;
    }
    let pending = &status.pending;
    let seen = if pending.partial { " that you may see" } else { "" };
    match &pending.oldest {
        Some(oldest) => writeln!(
            f,
            "{}{} pending{seen}. The oldest, {}, has waited {}.",
            pending.count,
            if pending.more { " or more" } else { "" },
            oldest.proposal_id,
            Period(Duration::from_secs(oldest.age_seconds))
        )?,
        None => writeln!(f, "Nothing{seen} is pending.")?,
    }
    status.in_force.iter().try_for_each(|in_force| describe_in_force(in_force, status.at, f))?;
    status.figures.as_ref().map_or(Ok(()), |figures| describe_figures(figures, f))
}

fn describe_in_force(all: &InForce, now: Timestamp, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let mut processes =
        Table::new(["PROCESS", "HOST", "PID", "VERSION", "CONFIG", "PINS", "POLICY", "HEALTH"]);
    for each in &all.processes {
        let Digests { config, pins, policy } = each.running;
        let [config, pins, policy] = [Some(config), Some(pins), policy]
            .map(|it| it.map(Digest::abbreviated).unwrap_or_default());
        let health = match each.is_alive(now) {
            true => "running".into(),
            false => format!("silent since {}", each.seen_at),
        };
        processes.row([
            &each.roles,
            &each.host,
            &each.pid,
            &each.version,
            &config,
            &pins,
            &policy,
            &health,
        ]);
    }
    write!(f, "\nIn force:\n\n{processes}")?;
    let mut actions = Table::new(["ACTION", "KIND", "CONNECTION", "HANDLER", "PIN"]);
    for each in &all.actions {
        let handler = format!("{} {}", each.handler, each.version);
        actions.row([&each.name, &each.kind, &each.connection, &handler, &each.pin.abbreviated()]);
    }
    let mut rules = Table::new(["RULE", "EFFECT", "PLACE"]);
    all.rules.iter().for_each(|each| rules.row([&each.id, &each.effect, &each.place]));
    let mut limits = Table::new(["LIMIT", "FULLEST", "ALLOWS"]);
    for each in &all.limits {
        let (used, of) = each.uses.first().map_or((0, ""), |fullest| (fullest.used, &fullest.of));
        let of = if of.is_empty() { String::new() } else { format!(" ({of})") };
        limits.row([&each.name, &format!("{used} of {}{of}", each.max), &each.description]);
    }
    let mut channels = Table::new(["CHANNEL", "FAILED TRIES"]);
    all.channels.iter().for_each(|each| channels.row([&each.name, &each.failures]));
    let tables: [(&dyn fmt::Display, usize); 4] = [
        (&actions, all.actions.len()),
        (&rules, all.rules.len()),
        (&limits, all.limits.len()),
        (&channels, all.channels.len()),
    ];
    tables.iter().filter(|(_, rows)| *rows > 0).try_for_each(|(table, _)| write!(f, "\n{table}"))
}

fn describe_figures(figures: &Figures, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let behind = if figures.behind { " (still being counted)" } else { "" };
    writeln!(f, "\nThe last {} days{behind}:", figures.days)?;
    let mut actions = Table::new(["ACTION", "PROPOSED", "ESCALATED", "RATE"]);
    for each in &figures.actions {
        let rate = format!("{:.1}%", each.escalation_rate * 100.0);
        actions.row([&each.action, &each.proposed, &each.escalated, &rate]);
    }
    write!(f, "\n{actions}")?;
    if !figures.rules.is_empty() {
        let mut rules = Table::new(["RULE", "APPROVED", "DENIED", "EXPIRED", ""]);
        for each in &figures.rules {
            let remark = if each.nearly_always_approved { "nearly always approved" } else { "" };
            rules.row([&each.rule, &each.approved, &each.denied, &each.expired, &remark]);
        }
        write!(f, "\n{rules}")?;
    }
    if !figures.unknown_actions.is_empty() {
        let mut unknown = Table::new(["AGENT", "UNKNOWN ACTIONS", "LATEST"]);
        for each in &figures.unknown_actions {
            let names: Vec<_> = each.latest.iter().map(|asked| asked.action.as_str()).collect();
            unknown.row([&each.agent, &each.count, &names.join(", ")]);
        }
        write!(f, "\n{unknown}")?;
    }
    if !figures.guards.is_empty() {
        let mut guards = Table::new(["GUARD", "REFUSALS", "LATEST"]);
        for each in &figures.guards {
            let latest = each.latest.first();
            let latest = latest.map(|Sighting { at, message, .. }| format!("{at} {message}"));
            guards.row([&each.guard.name, &each.refusals, &latest.unwrap_or_default()]);
        }
        write!(f, "\n{guards}")?;
    }
    Ok(())
}
