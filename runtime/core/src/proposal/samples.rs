//! Small proposals for the tests of this crate and of those built on it.
#![allow(clippy::unwrap_used, reason = "only tests are built with this module")]

use std::{
    sync::atomic::{AtomicU16, Ordering},
    time::Duration,
};

use serde_json::{Value as Json, from_value, json};

use super::{Kind, Proposal, Request};
use crate::{
    action::Binding,
    digest::Digest,
    grant::{Claims, Grant, Scope},
    identity::Agent,
    intent::{INTENT_VERSION, Intent, IntentContent},
    keys::{Key, Keyring},
    names::ProposalId,
    plan::{Plan, PlannedWrite},
    time::Timestamp,
};

pub const NOW: Timestamp = Timestamp::from_millis(1_800_000_000_000);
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
        facts: None,
        plan: Some(Plan {
            summary: "Set it".into(),
            targets: targets.iter().map(|target| target.to_string()).collect(),
            writes: vec![write(), write()],
            expect: Vec::new(),
        }),
    }
}

/// A proposal whose first round is open.
pub fn planned(kind: Kind, params: Json, targets: &[&str]) -> Proposal {
    let fingerprint = Digest::of_json(&params).unwrap();
    let intent = Intent::seal(content("bot", params, targets)).unwrap();
    let mut proposal = Proposal::admit(intent.clone(), kind, Request::default(), fingerprint, NOW);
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
    let mut proposal = planned(kind, params, targets);
    proposal.grant(grant_for(&proposal, Scope::Write), NOW).unwrap();
    proposal
}
