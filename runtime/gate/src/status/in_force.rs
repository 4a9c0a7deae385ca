//! What this gate runs, and how much of each limit is used.

use std::collections::{BTreeMap, BTreeSet};

use writgate_api::in_force::{
    ChannelHealth, InForce, LimitUse, Process, RunningAction, RunningLimit, RunningRule,
};
use writgate_core::limits::{Limit, Measure, OnExceed, Per};
use writgate_store::{Result, View};

use crate::Setup;

const USES_SHOWN: usize = 5;

/// `own` is this process, with its files as they are now.
pub(super) fn in_force(
    view: &mut View,
    setup: &Setup,
    own: Option<Process>,
    failing: &[(String, u32)],
) -> Result<InForce> {
    let mut processes = view.processes::<Process>()?;
    processes.retain(|other| own.as_ref().is_none_or(|own| own.id != other.id));
    processes.splice(..0, own);
    let actions = setup.actions.values().map(|action| RunningAction {
        name: action.spec.name.to_string(),
        kind: action.kind().into(),
        connection: action.spec.connection.to_string(),
        handler: action.handler.manifest().name.to_string(),
        version: action.handler.manifest().version.to_string(),
        pin: action.spec.binding.handler,
    });
    let rules = setup.policies.rules().map(|[id, place, effect, text]| RunningRule {
        id,
        place,
        effect,
        text,
    });
    let channels = setup.channels.iter().map(|name| {
        let failures = failing.iter().find(|(failing, _)| failing == name);
        ChannelHealth { name: name.clone(), failures: failures.map_or(0, |(_, count)| *count) }
    });
    Ok(InForce {
        processes,
        actions: actions.collect(),
        rules: rules.collect(),
        limits: limits(view, setup)?,
        channels: channels.collect(),
    })
}

/// The store keeps no agent's text with a total, so a proposal that was counted must say whose it is.
fn owners<'a>(view: &mut View, setup: &'a Setup) -> Result<BTreeMap<&'a str, BTreeSet<String>>> {
    let mut owners = BTreeMap::<_, BTreeSet<_>>::new();
    for limit in &setup.limits {
        let agents = setup.identities.agents.members().map(|agent| agent.name.to_string());
        owners.entry(&*limit.name).or_default().extend(match limit.per {
            Per::All => vec![String::new()],
            Per::Agent => agents.collect(),
            _ => Vec::new(),
        });
    }
    for id in view.lately_charged()? {
        let Some(proposal) = view.load_if_trusted(id)? else { continue };
        let (intent, turn) = (proposal.intent(), proposal.record().request.turn.as_deref());
        for limit in setup.limits.iter().filter(|limit| limit.covers(&intent.action)) {
            owners.entry(&*limit.name).or_default().extend(limit.owners(intent, turn));
        }
    }
    Ok(owners)
}

fn limits(view: &mut View, setup: &Setup) -> Result<Vec<RunningLimit>> {
    let mut owners = owners(view, setup)?;
    let describe = |limit: &Limit| {
        let mut uses = Vec::new();
        for of in owners.remove(&*limit.name).unwrap_or_default() {
            let is_distinct = matches!(limit.measure, Measure::Distinct(_));
            let used = view.used(&limit.bucket(&of), limit.window.0, is_distinct)?;
            uses.extend((used > 0).then_some(LimitUse { of, used }));
        }
        uses.sort_by_key(|each| std::cmp::Reverse(each.used));
        uses.truncate(USES_SHOWN);
        let then = match limit.on_exceed {
            OnExceed::Deny => "it is denied",
            OnExceed::Escalate { .. } => "a person decides",
        };
        let description = format!("{limit}, on {}; past that {then}", limit.actions().join(", "));
        Ok(RunningLimit { name: limit.name.clone(), description, max: limit.max, uses })
    };
    setup.limits.iter().map(describe).collect()
}
