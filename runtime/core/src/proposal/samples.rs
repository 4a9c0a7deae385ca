//! Small proposals for the tests of this crate and of those built on it.
#![allow(clippy::unwrap_used, reason = "only tests are built with this module")]

use std::{
    convert::Infallible,
    sync::{
        atomic::{AtomicU16, Ordering},
        mpsc,
    },
    time::Duration,
};

use serde_json::{Value as Json, from_value, json};

use super::{Kind, Proposal, Request, Stage};
use crate::{
    action::Binding,
    digest::Digest,
    grant::{Claims, Grant, GrantId, Ledger, ReadPermit, Scope, SpentGrant},
    identity::Agent,
    intent::{INTENT_VERSION, Intent, IntentContent},
    keys::{Key, Keyring, Role},
    lifecycle::run::{Checks, Cleared, Drift, Undrifted},
    names::ProposalId,
    plan::{Plan, PlannedWrite},
    ruling::Escalation,
    time::Timestamp,
    value::Failure,
};

pub const NOW: Timestamp = Timestamp::from_millis(1_800_000_000_000);
/// The proposal of every [`spent`] grant.
pub const SPENT_FOR: &str = "019b5d2c-7f00-7a31-8c55-3f1e9a7b2c40";
pub const GRANT_LIFE: Duration = Duration::from_secs(30);

pub fn keys() -> Keyring {
    Keyring::new(vec![Key::hmac([1; 32])], vec![Key::hmac([2; 32])])
}

pub fn write() -> PlannedWrite {
    from_value(json!({"http": {"method": "PUT", "path": ["a"]}})).unwrap()
}

/// Each has a later id than the one before.
pub fn content(agent: &str, params: Json, targets: &[&str]) -> IntentContent {
    static MADE: AtomicU16 = AtomicU16::new(0);
    let later = Duration::from_millis(MADE.fetch_add(1, Ordering::Relaxed).into());
    IntentContent {
        version: INTENT_VERSION,
        proposal_id: ProposalId::first_at(NOW + later),
        agent: Agent { name: agent.parse().unwrap(), attributes: [].into() },
        action: "kv.set".parse().unwrap(),
        connection: "kv".parse().unwrap(),
        binding: Binding { handler: Digest::of("handler"), setup: Digest::of("setup") },
        params: from_value(params).unwrap(),
        named_targets: Vec::new(),
        facts: None,
        plan: Some(Plan {
            summary: "Set it".into(),
            targets: targets.iter().map(|target| target.to_string()).collect(),
            writes: vec![write(), write()],
            ..Plan::default()
        }),
        batch: None,
        undoes: None,
    }
}

/// A proposal whose first round is open.
pub fn planned(kind: Kind, params: Json, targets: &[&str]) -> Proposal {
    planned_for("bot", kind, params, targets)
}

fn planned_for(agent: &str, kind: Kind, params: Json, targets: &[&str]) -> Proposal {
    let intent = Intent::seal(content(agent, params, targets)).unwrap();
    let as_sent = intent.fingerprint();
    let mut proposal = Proposal::admit(intent.clone(), kind, Request::default(), as_sent, NOW);
    proposal.open_round(intent, vec!["rule".into()]);
    proposal
}

pub fn grant_for(proposal: &Proposal, scope: Scope) -> Grant {
    let claims = Claims {
        id: proposal.grant_id(),
        intent: proposal.intent().hash(),
        scope,
        expires: NOW + GRANT_LIFE,
    };
    Grant::mint(claims, &keys()).unwrap()
}

pub fn approved(kind: Kind, params: Json, targets: &[&str]) -> Proposal {
    approved_for("bot", kind, params, targets)
}

pub fn pending(targets: &[&str]) -> Proposal {
    let mut proposal = planned(Kind::Repeatable, json!({}), targets);
    proposal.escalate(vec![Escalation::of_one("ask", "Ask", None)], NOW + GRANT_LIFE, NOW).unwrap();
    proposal
}

pub fn approved_for(agent: &str, kind: Kind, params: Json, targets: &[&str]) -> Proposal {
    let mut proposal = planned_for(agent, kind, params, targets);
    proposal.grant(grant_for(&proposal, Scope::Write), NOW).unwrap();
    proposal
}

/// What became of an approved proposal, as if an executor had run it.
pub fn run(proposal: &mut Proposal, end: Option<Stage>) {
    if proposal.spent_at().is_none() {
        proposal.start_run("node", NOW, NOW).unwrap();
    }
    end.into_iter().for_each(|end| proposal.end(Role::Executor, end, NOW).unwrap());
}

pub fn deny(proposal: &mut Proposal) {
    proposal.deny(Role::Gate, Failure::superseded(), NOW).unwrap();
}

/// What lets this write leave through that connection.
pub async fn cleared(connection: &str, write: PlannedWrite) -> Cleared {
    undrifted(connection, vec![write]).clear_next(&mut Unchecked).await.unwrap().unwrap()
}

pub fn undrifted(connection: &str, writes: Vec<PlannedWrite>) -> Undrifted {
    let proposal = planned(Kind::Repeatable, json!({}), &["a"]);
    match spent(connection, writes).check_drift(&proposal, true) {
        Drift::NoReadNeeded(writes) => writes,
        Drift::ReadNeeded(_) => unreachable!("it has no facts"),
    }
}

pub fn spent(connection: &str, writes: Vec<PlannedWrite>) -> SpentGrant {
    let mut content = content("bot", json!({}), &["a"]);
    content.proposal_id = SPENT_FOR.parse().unwrap();
    content.connection = connection.parse().unwrap();
    content.plan.as_mut().unwrap().writes = writes;
    let intent = Intent::seal(content).unwrap();
    let id = GrantId { proposal: intent.proposal_id, round: 0 };
    let claims =
        Claims { id, intent: intent.hash(), scope: Scope::Write, expires: NOW + GRANT_LIFE };
    let grant = Grant::mint(claims, &keys()).unwrap().verify(&intent, &keys()).unwrap();
    let (sender, spent) = mpsc::channel();
    let spend = grant.spend(&mut Unchecked, NOW).unwrap().unwrap();
    spend.after_commit(&mut Unchecked, move |grant| sender.send(grant).unwrap());
    spent.recv().unwrap()
}

/// A ledger that spends any grant, and checks that pass any write.
pub struct Unchecked;

impl Checks for Unchecked {
    async fn stops(&mut self) -> Result<(), Failure> {
        Ok(())
    }

    async fn guards(&mut self, _: &ReadPermit) -> Result<bool, Failure> {
        Ok(false)
    }
}

impl Ledger for Unchecked {
    type Error = Infallible;

    fn mark_spent(&mut self, _: GrantId, _: Timestamp) -> Result<bool, Infallible> {
        Ok(true)
    }

    fn spent_at(&mut self, _: GrantId) -> Result<Option<Timestamp>, Infallible> {
        Ok(None)
    }

    fn after_commit(&mut self, action: Box<dyn FnOnce() + Send>) {
        action();
    }
}
