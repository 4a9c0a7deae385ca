use serde_json::json;

use super::{samples::*, *};
use crate::{identity::Person, outcome::Delivery, time::Period};

fn running(kind: Kind) -> Proposal {
    let mut proposal = approved(kind, json!({"amount": 6000}), &["a"]);
    proposal.start_run("node", NOW, NOW).unwrap();
    proposal
}

fn unconfirmed() -> Stage {
    let cause = Failure::new("reply-lost", "the reply was lost");
    let delivery = Delivery::Unknown(cause.clone());
    Stage::Unconfirmed(Doubt {
        cause,
        observed: None,
        delivery,
        receipt: None,
        follow_up: FollowUp::None,
    })
}

fn sealed(proposal: &mut Proposal) -> Sealed {
    let changes = proposal.seal(1, &keys()).unwrap();
    Sealed {
        docket: changes.docket.unwrap(),
        status: changes.status,
        status_signature: changes.status_signature,
    }
}

fn vote(name: &str, group: &str) -> Vote {
    Vote {
        person: Person { name: name.into(), groups: [group.into()].into(), account: None },
        listed_as: None,
        at: NOW,
    }
}

#[test]
fn a_stored_proposal_opens_only_as_it_was_signed() {
    let mut proposal = running(Kind::Repeatable);
    let (good, other) = (sealed(&mut proposal), sealed(&mut running(Kind::Repeatable)));
    let opened = Proposal::open(proposal.id(), good.clone(), &keys()).unwrap();
    assert_eq!(
        (opened.intent().text(), opened.timeline()),
        (proposal.intent().text(), &[1, 2, 3][..])
    );

    let edits: [fn(&mut Sealed, &Sealed); 6] = [
        |row, _| row.docket.intent = row.docket.intent.replace("6000", "60000"),
        |row, _| row.docket.docket = row.docket.docket.replace(r#""round":1"#, r#""round":2"#),
        |row, _| row.status = row.status.replace("executor", "gate"),
        |row, other| row.docket = other.docket.clone(),
        |row, other| row.status_signature = other.status_signature.clone(),
        |row, other| *row = other.clone(),
    ];
    for (number, edit) in edits.into_iter().enumerate() {
        let mut row = good.clone();
        edit(&mut row, &other);
        assert!(Proposal::open(proposal.id(), row, &keys()).is_err(), "edit {number}");
    }
}

#[test]
fn the_gate_can_neither_claim_success_nor_deny_what_may_have_left() {
    let executed = Stage::Executed { observed: Fields::new() };
    assert!(running(Kind::Repeatable).end(Role::Gate, executed.clone(), NOW).is_err());
    assert!(running(Kind::Repeatable).deny(Role::Gate, Failure::new("x", "x"), NOW).is_err());
    assert!(
        approved(Kind::Repeatable, json!({}), &["a"])
            .end(Role::Executor, executed.clone(), NOW)
            .is_err()
    );

    let mut done = running(Kind::Repeatable);
    done.end(Role::Executor, executed, NOW).unwrap();
    assert!(done.start_run("node", NOW, NOW).is_err());
    assert!(done.end(Role::Executor, unconfirmed(), NOW).is_err());
}

#[test]
fn each_escalation_needs_its_own_quorum_and_a_person_counts_once() {
    let escalation = |group: &str, quorum| Escalation {
        rule: group.into(),
        reason: "r".into(),
        group: Some(group.into()),
        quorum,
    };
    let mut proposal = planned(Kind::Repeatable, json!({}), &["a"]);
    proposal.escalate(vec![escalation("finance", 2), escalation("ops", 1)], NOW, NOW).unwrap();
    for (name, group, reached) in [
        ("a", "finance", false),
        ("a", "finance", false),
        ("o", "ops", false),
        ("b", "finance", true),
    ] {
        proposal.vote(vote(name, group), |_| true).unwrap();
        assert_eq!(proposal.docket().has_quorum(), reached, "after {name}");
    }
    proposal.vote(vote("b", "finance"), |earlier| earlier.person.name != "a").unwrap();
    assert!(!proposal.docket().has_quorum());
}

#[test]
fn a_new_round_has_a_new_grant_id_and_none_of_the_old_votes() {
    let mut proposal = planned(Kind::Repeatable, json!({}), &["a"]);
    proposal.escalate(Vec::new(), NOW, NOW).unwrap();
    proposal.vote(vote("a", "finance"), |_| true).unwrap();
    let first = proposal.grant_id();
    proposal.open_round(proposal.intent().clone(), Vec::new());
    assert_ne!(proposal.grant_id(), first);
    assert_eq!(proposal.docket().votes, []);
}

#[test]
fn a_resolution_is_the_persons_and_never_reads_as_executed() {
    let mut proposal = running(Kind::Once { remembered_for: Period::seconds(600) });
    proposal.end(Role::Executor, unconfirmed(), NOW).unwrap();
    assert!(proposal.message().contains("do not repeat it. The reply was lost."));
    assert_eq!(proposal.remembered_until(), Some(NOW + Period::seconds(600).0));

    proposal
        .resolve(Resolution { person: "ops".into(), happened: false, note: None, at: NOW })
        .unwrap();
    assert_eq!(
        (proposal.state(), proposal.code()),
        (State::Unconfirmed, "resolved-did-not-happen")
    );
    assert_eq!(proposal.remembered_until(), None);
    assert!(
        proposal.end(Role::Executor, Stage::Executed { observed: Fields::new() }, NOW).is_err()
    );
}
