//! Finds the proposals that a change of pin leaves without the handler that planned them.

use miette::{IntoDiagnostic, Result};
use serde::Serialize;
use writgate_config::Config;
use writgate_core::{
    digest::Digest,
    lifecycle::Queue,
    names::{ActionName, ProposalId},
    proposal::{Proposal, State},
};
use writgate_problem::Warn;
use writgate_store::{Audience, Filter, View};

const PAGE: usize = 500;
const NAMED: usize = 5;

/// Each list is `None` if the store cannot say. That never stands in the way of a pin: a rollback
/// must work while the store is down, and for an operator who may not read it.
#[derive(Default, Serialize)]
pub struct Stranded {
    pub waiting: Option<Vec<ProposalId>>,
    /// The writes that are still being read back.
    pub unconfirmed: Option<Vec<ProposalId>>,
}

/// Finds the proposals of `action` that another handler than `pin` planned, and warns of them.
pub(super) async fn warn_of(
    config: &Config,
    action: &ActionName,
    pin: Option<Digest>,
    warn: Warn<'_>,
) -> Stranded {
    let unknown = |error: &_| warn(format!("cannot tell whether proposals are waiting: {error}"));
    let Ok([ids, unconfirmed]) = find(config, action, pin).await.inspect_err(unknown) else {
        return Stranded::default();
    };
    if !ids.is_empty() {
        let (count, them) = match ids.len() {
            1 => (format!("1 proposal of {action} is"), "it"),
            many => (format!("{many} proposals of {action} are"), "them"),
        };
        warn(format!(
            "{count} waiting for the handler that planned {them}. The server denies {them} when it \
             loads this change, so decide {them} first:{}",
            list(&ids)
        ));
    }
    if !unconfirmed.is_empty() {
        warn(format!(
            "only the handler that planned them can read back these unconfirmed writes of {action}. \
             Wait for their outcomes first, or look at the target and resolve them:{}",
            list(&unconfirmed)
        ));
    }
    Stranded { waiting: Some(ids), unconfirmed: Some(unconfirmed) }
}

fn list(ids: &[ProposalId]) -> String {
    let named: String = ids.iter().take(NAMED).map(|id| format!("\n  {id}")).collect();
    match ids.len().saturating_sub(NAMED) {
        0 => named,
        rest => format!("{named}\n  and {rest} more"),
    }
}

async fn find(
    config: &Config,
    action: &ActionName,
    pin: Option<Digest>,
) -> Result<[Vec<ProposalId>; 2]> {
    let Some(store) = config.store()?.open_if_any(config.paths.keyring()?)? else {
        return Ok(Default::default());
    };
    let action = action.to_string();
    store.scan(move |view| find_in(view, &action, pin)).await.into_diagnostic()
}

/// The proposals that wait for a decision or an executor, and the writes that are being read back.
fn find_in(
    view: &mut View,
    action: &str,
    pin: Option<Digest>,
) -> writgate_store::Result<[Vec<ProposalId>; 2]> {
    let stranded =
        |each: &Proposal| (Some(each.intent().binding.handler) != pin).then(|| each.id());
    let (mut waiting, mut unconfirmed) = (Vec::new(), Vec::new());
    for state in [State::Pending, State::Approved] {
        let (state, action, all) = (Some(state), Some(action.into()), Audience::Everything);
        let mut filter = Filter { state, action, oldest_first: true, ..Filter::of(all, PAGE) };
        loop {
            let page = view.list(&filter)?;
            waiting.extend(page.proposals.iter().filter_map(stranded));
            filter.after = page.next;
            if filter.after.is_none() {
                break;
            }
        }
    }
    for each in view.all_in(Queue::Rereading)?.into_iter().filter(|each| *each.action == *action) {
        unconfirmed.extend(view.load(each.id)?.as_ref().and_then(stranded));
    }
    Ok([waiting, unconfirmed])
}
