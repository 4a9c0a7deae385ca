use secrecy::ExposeSecret;
use serde_json::json;

use super::{samples::*, *};
use crate::{
    caps::Timing, code::Code, grant::Scope, identity::Person, keys::Key, outcome::Delivery,
    ruling::Escalation, time::Period, value::Failure,
};

const ONCE: Kind = Kind::Once { remembered_for: Period::seconds(600) };

fn after(seconds: u64) -> Timestamp {
    NOW + Period::seconds(seconds).0
}

fn running(kind: Kind) -> Proposal {
    let mut proposal = approved(kind, json!({"amount": 6000}), &["a"]);
    proposal.start_run("node", NOW, NOW).unwrap();
    proposal
}

fn cause() -> Failure {
    Failure::new(Code::ReplyLost, "the reply was lost")
}

fn doubt(follow_up: FollowUp) -> Doubt {
    let delivery = Delivery::Unknown(cause());
    Doubt { cause: cause(), observed: None, delivery, receipt: None, follow_up }
}

fn unconfirmed() -> Stage {
    Stage::Unconfirmed(doubt(FollowUp::None))
}

fn reread(at: u64, until: u64) -> FollowUp {
    FollowUp::Reread { at: after(at), until: after(until) }
}

fn resolved(happened: bool) -> Stage {
    let resolution = Resolution { person: "ops".into(), happened, note: None, at: NOW };
    Stage::Unconfirmed(doubt(FollowUp::Resolved(resolution)))
}

/// Every stage that the lifecycle tells apart, by a short name.
fn stages() -> [(&'static str, Stage); 16] {
    let deadline = after(30);
    [
        ("admitted", Stage::Admitted),
        ("inspecting", Stage::Inspecting { deadline }),
        ("inspected", Stage::Inspected { facts: Fields::new(), deadline }),
        ("pending", Stage::Pending { deadline }),
        ("held", Stage::Held { until: HeldFor::People, deadline }),
        ("cleared", Stage::Held { until: HeldFor::Turn, deadline }),
        ("approved", Stage::Approved { deadline }),
        ("running", Stage::Running { node: "node".into(), lease: deadline }),
        ("executed", Stage::Executed { observed: Fields::new() }),
        ("accepted", Stage::Accepted { why: "it is mail".into() }),
        ("denied", Stage::Denied(cause().into())),
        ("vetoed", Stage::Denied(Denial { person: Some("ops".into()), ..cause().into() })),
        ("failed", Stage::Failed { cause: cause(), observed: None }),
        ("rereading", Stage::Unconfirmed(doubt(reread(30, 60)))),
        ("unconfirmed", unconfirmed()),
        ("resolved", resolved(true)),
    ]
}

fn stage(name: &str) -> Stage {
    stages().into_iter().find(|(each, _)| *each == name).unwrap().1
}

/// A proposal that was granted and spent at `NOW`, put straight into a stage.
fn standing_at(stage: Stage, kind: Kind) -> Proposal {
    let mut proposal = running(kind);
    proposal.status.stage = stage;
    proposal.unsaved.clear();
    proposal
}

fn events(proposal: &Proposal) -> Vec<Event> {
    proposal.unsaved.iter().map(|entry| entry.event).collect()
}

fn escalation(group: &str, quorum: u32) -> Escalation {
    Escalation { quorum, ..Escalation::of_one(group, "r", Some(group.into())) }
}

fn sealed(proposal: &mut Proposal) -> Sealed {
    let changes = proposal.seal(&Logged::At(1), &keys()).unwrap();
    Sealed {
        record: changes.record.unwrap(),
        status: changes.status,
        status_signature: changes.status_signature,
    }
}

fn vote(name: &str, group: &str) -> Vote {
    Vote {
        person: Person {
            name: name.into(),
            groups: [group.into()].into(),
            account: None,
            logins: [].into(),
            is_guest: false,
            login: None,
            key_id: None,
        },
        listed_as: None,
        key_id: None,
        at: NOW,
    }
}

#[test]
fn only_the_gates_status_vouches_for_a_docket_and_only_for_its_very_signature() {
    let mut proposal = approved(Kind::Repeatable, json!({"amount": 6000}), &["a"]);
    let (id, good) = (proposal.id(), sealed(&mut proposal));
    assert!(good.status.contains("docket_signature"));
    assert!(Proposal::open(id, good.clone(), &keys()).is_ok());
    let (mut edited, mut unsigned) = (good.clone(), good.clone());
    edited.record.intent = edited.record.intent.replace("6000", "60000");
    unsigned.record.signature = good.status_signature.clone();

    // An executor has its own key, and makes up a docket.
    let mut forged = sealed(&mut running(Kind::Repeatable));
    let mut status: Status = serde_json::from_str(&forged.status).unwrap();
    forged.record = SealedRecord { signature: "none".into(), ..edited.record.clone() };
    status.docket_signature = Some(Digest::of("none"));
    forged.status = serde_json::to_string(&status).unwrap();
    let docket =
        Digest::of_parts(&[&forged.record.intent, &forged.record.record].map(String::as_bytes));
    let signature =
        keys().sign(Role::Executor, "status", &[docket.as_bytes(), forged.status.as_bytes()]);
    forged.status_signature = signature.unwrap().to_string();
    for row in [edited, unsigned, forged] {
        assert!(matches!(Proposal::open(id, row, &keys()), Err(SealError::Signature(_))));
    }
}

#[test]
fn a_stored_proposal_opens_only_as_it_was_signed() {
    let mut proposal = running(Kind::Repeatable);
    let (good, other) = (sealed(&mut proposal), sealed(&mut running(Kind::Repeatable)));
    let opened = Proposal::open(proposal.id(), good.clone(), &keys()).unwrap();
    assert_eq!(
        (opened.intent().text(), opened.timeline()),
        (proposal.intent().text(), &[1, 2, 3].map(Logged::At)[..])
    );

    let edits: [fn(&mut Sealed, &Sealed); 6] = [
        |row, _| row.record.intent = row.record.intent.replace("6000", "60000"),
        |row, _| row.record.record = row.record.record.replace(r#""round":1"#, r#""round":2"#),
        |row, _| row.status = row.status.replace("executor", "gate"),
        |row, other| row.record = other.record.clone(),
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
    assert!(
        running(Kind::Repeatable)
            .deny(Role::Gate, Failure::new(Code::parse("x"), "x"), NOW)
            .is_err()
    );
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
    let mut proposal = planned(Kind::Repeatable, json!({}), &["a"]);
    proposal.escalate(vec![escalation("finance", 2), escalation("ops", 1)], NOW, NOW).unwrap();
    for (name, group, reached) in [
        ("a", "finance", false),
        ("a", "finance", false),
        ("o", "ops", false),
        ("b", "finance", true),
    ] {
        proposal.vote(vote(name, group), |_| true).unwrap();
        assert_eq!(proposal.record().has_quorum(), reached, "after {name}");
    }
    proposal.vote(vote("b", "finance"), |earlier| earlier.person.name != "a").unwrap();
    assert!(!proposal.record().has_quorum());
}

#[test]
fn a_new_round_has_a_new_grant_id_and_none_of_the_old_votes() {
    let mut proposal = planned(Kind::Repeatable, json!({}), &["a"]);
    proposal.escalate(Vec::new(), NOW, NOW).unwrap();
    proposal.vote(vote("a", "finance"), |_| true).unwrap();
    let first = proposal.grant_id();
    proposal.open_round(proposal.intent().clone(), Vec::new());
    assert_ne!(proposal.grant_id(), first);
    assert_eq!(proposal.record().votes, []);
}

#[test]
fn a_resolution_is_the_persons_and_gives_way_only_to_an_effect_that_an_executor_saw() {
    let mut proposal = running(ONCE);
    proposal.end(Role::Executor, unconfirmed(), NOW).unwrap();
    assert!(proposal.message().contains("do not repeat it. The reply was lost."));
    assert_eq!(proposal.remembered_until(), Some(NOW + Period::seconds(600).0));

    proposal
        .resolve(Resolution { person: "ops".into(), happened: false, note: None, at: NOW })
        .unwrap();
    assert_eq!(
        (proposal.state(), proposal.code()),
        (State::Unconfirmed, Code::ResolvedDidNotHappen)
    );
    assert_eq!(proposal.remembered_until(), None);
    assert!(proposal.end(Role::Executor, stage("failed"), NOW).is_err());
    assert!(proposal.end(Role::Gate, stage("executed"), NOW).is_err());
    proposal.end(Role::Executor, stage("executed"), NOW).unwrap();
    assert_eq!(proposal.remembered_until(), Some(NOW + Period::seconds(600).0));
}

#[test]
fn a_state_is_written_and_read_by_its_name() {
    for (state, name, under_way) in [
        (State::Planning, "planning", true),
        (State::Pending, "pending", false),
        (State::Approved, "approved", true),
        (State::Running, "running", true),
        (State::Executed, "executed", false),
        (State::Accepted, "accepted", false),
        (State::Denied, "denied", false),
        (State::Failed, "failed", false),
        (State::Unconfirmed, "unconfirmed", false),
    ] {
        assert_eq!(state.to_string(), name);
        assert_eq!(format!(" {} ", name.to_uppercase()).parse(), Ok(state));
        assert_eq!(state.is_under_way(), under_way, "{name}");
    }
}

#[test]
fn a_stage_is_final_exactly_where_nothing_is_due() {
    for (names, due) in [
        ("admitted", Some(Timestamp::default())),
        ("inspecting inspected pending held cleared approved running rereading", Some(after(30))),
        ("executed accepted denied vetoed failed unconfirmed resolved", None),
    ] {
        for name in names.split(' ') {
            assert_eq!((stage(name).due(), stage(name).is_final()), (due, due.is_none()), "{name}");
        }
    }
}

#[test]
fn each_role_can_make_only_its_own_moves() {
    const IN_DOUBT: &str = "rereading unconfirmed resolved";
    for (from, by_gate, by_executor) in [
        ("admitted", "inspecting pending held cleared approved denied vetoed", "denied"),
        ("inspecting", "pending denied vetoed", "inspected executed denied failed"),
        ("inspected", "inspecting pending held cleared approved denied vetoed", "denied"),
        ("pending", "inspecting pending held cleared approved denied vetoed", "denied"),
        ("held", "inspecting pending held cleared denied vetoed", "denied"),
        ("cleared", "inspecting pending held cleared approved denied vetoed", "denied"),
        (
            "approved",
            "pending denied vetoed rereading unconfirmed resolved",
            "running denied rereading unconfirmed",
        ),
        ("running", IN_DOUBT, "inspected executed accepted denied failed rereading unconfirmed"),
        ("rereading", IN_DOUBT, "executed accepted denied failed rereading unconfirmed"),
        ("unconfirmed", IN_DOUBT, "executed accepted denied failed rereading unconfirmed"),
        ("executed", "", ""),
        ("accepted", "", ""),
        ("denied", "", ""),
        ("vetoed", "", ""),
        ("failed", "", ""),
        ("resolved", "resolved", "executed accepted"),
    ] {
        for (by, expected) in [(Role::Gate, by_gate), (Role::Executor, by_executor)] {
            let open = stages().into_iter().filter(|(_, next)| stage(from).may_become(next, by));
            let open: Vec<_> = open.map(|(name, _)| name).collect();
            assert_eq!(open.join(" "), expected, "the {by}, from {from}");
        }
    }
}

#[test]
fn rereads_back_off_from_a_second_to_an_hour_and_stop_at_their_end() {
    for (now, expected) in [
        (0, reread(1, 20_000)),
        (10, reread(15, 20_000)),
        (10_000, reread(13_600, 20_000)),
        (19_999, reread(20_000, 20_000)),
        (20_000, FollowUp::None),
        (20_001, FollowUp::None),
    ] {
        assert_eq!(FollowUp::reread(NOW, after(20_000), after(now)), expected, "after {now}s");
    }
}

#[test]
fn the_end_of_rereading_follows_from_the_kind_and_is_set_once() {
    let timing = Timing {
        reread: Period::seconds(1000),
        reread_repeatable: Period::seconds(100),
        ..Timing::default()
    };
    for (name, kind, expected) in [
        ("running", ONCE, reread(15, 1010)),
        ("running", Kind::Repeatable, reread(15, 110)),
        ("rereading", ONCE, reread(15, 60)),
    ] {
        let found = standing_at(stage(name), kind).next_reread(&timing, after(10));
        assert_eq!(found, expected, "{name}, {kind:?}");
    }
}

#[test]
fn a_recheck_reads_at_once_and_does_not_move_the_end_of_rereading() {
    for (name, expected) in [("rereading", reread(10, 60)), ("unconfirmed", reread(10, 10))] {
        let mut proposal = standing_at(stage(name), ONCE);
        proposal.recheck("ops", after(10)).unwrap();
        assert_eq!(proposal.stage(), &Stage::Unconfirmed(doubt(expected)));
        assert_eq!(events(&proposal), [Event::Recheck]);
    }
}

#[test]
fn a_request_is_remembered_if_it_may_have_happened_or_a_person_denied_it() {
    for (stage, kind, until) in [
        (stage("executed"), ONCE, Some(after(600))),
        (stage("accepted"), ONCE, Some(after(600))),
        (stage("executed"), Kind::Repeatable, None),
        (stage("vetoed"), ONCE, Some(after(600))),
        (stage("denied"), ONCE, None),
        (resolved(true), ONCE, Some(after(600))),
        (resolved(false), ONCE, None),
    ] {
        assert_eq!(standing_at(stage.clone(), kind).remembered_until(), until, "{stage:?}");
    }
}

#[test]
fn an_outcome_leaves_an_entry_with_what_the_agent_is_told() {
    for (from, by, to, event, code, person) in [
        ("running", Role::Executor, "executed", Event::Executed, "executed", None),
        ("running", Role::Executor, "failed", Event::Failed, "reply-lost", None),
        ("running", Role::Executor, "unconfirmed", Event::Unconfirmed, "reply-lost", None),
        ("running", Role::Executor, "denied", Event::Denied, "reply-lost", None),
        ("pending", Role::Gate, "vetoed", Event::Denied, "reply-lost", Some("ops")),
    ] {
        let mut proposal = standing_at(stage(from), ONCE);
        proposal.end(by, stage(to), after(5)).unwrap();
        assert_eq!((proposal.stage(), proposal.updated_at()), (&stage(to), after(5)));
        assert_eq!(events(&proposal), [event]);
        let Entry { role, subject, detail, .. } = &proposal.unsaved[0];
        assert_eq!(
            (*role, subject.code.as_ref().map(Code::as_str), subject.person.as_deref()),
            (by, Some(code), person)
        );
        let message = (to != "executed").then(|| json!(proposal.message()));
        assert_eq!(detail.get("message"), message.as_ref(), "{to}");
    }
}

#[test]
fn a_reread_leaves_an_entry_only_if_it_found_something_new() {
    let same = doubt(reread(45, 60));
    for (next, expected) in [
        (same.clone(), &[][..]),
        (Doubt { cause: Failure::new(Code::NotYet, "x"), ..same.clone() }, &[Event::Unconfirmed]),
        (Doubt { observed: Some(Fields::new()), ..same }, &[Event::Unconfirmed]),
    ] {
        let (mut proposal, next) =
            (standing_at(stage("rereading"), ONCE), Stage::Unconfirmed(next));
        proposal.end(Role::Executor, next.clone(), after(30)).unwrap();
        assert_eq!((proposal.stage(), &events(&proposal)[..]), (&next, expected));
    }
}

#[test]
fn the_log_says_why_people_were_asked_who_approved_and_what_was_spent() {
    let mut proposal = planned(ONCE, json!({}), &["a"]);
    let escalations = vec![escalation("ops", 1)];
    proposal.escalate(escalations.clone(), after(60), NOW).unwrap();
    proposal.vote(vote("ann", "ops"), |_| true).unwrap();
    proposal.grant(grant_for(&proposal, Scope::Write), NOW).unwrap();
    assert_eq!(proposal.spent_at(), None);
    proposal.start_run("node", after(20), after(5)).unwrap();
    assert_eq!(proposal.spent_at(), Some(after(5)));

    assert_eq!(
        events(&proposal),
        [Event::Proposed, Event::Escalated, Event::Voted, Event::Granted, Event::Spent]
    );
    let [_, escalated, _, granted, spent] = &proposal.unsaved[..] else { panic!() };
    assert_eq!(escalated.detail["escalations"], json!(escalations));
    assert_eq!(json!(granted.detail), json!({"summary": "Set it", "targets": ["kv/a"]}));
    assert_eq!(granted.subject.approvers, ["ann"]);
    assert_eq!(
        (spent.subject.proposal_id, spent.subject.intent_hash),
        (Some(proposal.id()), Some(proposal.intent().hash()))
    );
}

#[test]
fn a_granted_read_goes_straight_to_inspection() {
    let deadline = NOW + GRANT_LIFE;
    for (kind, scope, expected) in [
        (Kind::Read, Scope::Read, Stage::Inspecting { deadline }),
        (Kind::Repeatable, Scope::Write, Stage::Approved { deadline }),
    ] {
        let mut proposal = planned(kind, json!({}), &["a"]);
        proposal.grant(grant_for(&proposal, scope), NOW).unwrap();
        assert_eq!(proposal.stage(), &expected);
    }
}

#[test]
fn only_a_plan_that_new_facts_replace_counts_as_a_replan() {
    for (name, had_plan, replans) in
        [("inspected", true, 1), ("inspected", false, 0), ("pending", true, 0)]
    {
        let mut proposal = standing_at(stage(name), ONCE);
        let intent = proposal.intent().clone();
        let mut earlier = (*intent).clone();
        earlier.plan = earlier.plan.filter(|_| had_plan);
        proposal.intent = Intent::seal(earlier).unwrap();
        proposal.open_round(intent, Vec::new());
        let record = proposal.record();
        assert_eq!((record.round, record.replans), (2, replans), "{name}, had a plan: {had_plan}");
    }
}

#[test]
fn a_member_of_any_group_that_was_asked_may_decide() {
    let mut proposal = planned(ONCE, json!({}), &["a"]);
    proposal.escalate(vec![escalation("finance", 2), escalation("ops", 1)], NOW, NOW).unwrap();
    for (group, may) in [("finance", true), ("ops", true), ("sales", false)] {
        assert_eq!(proposal.record().may_be_decided_by(&vote("ann", group).person), may, "{group}");
    }
}

#[test]
fn each_save_is_the_next_revision() {
    let mut proposal = running(ONCE);
    assert_eq!(proposal.revision(), 0);
    for (revision, writes_record) in [(1, true), (2, false)] {
        let changes = proposal.seal(&Logged::At(1), &keys()).unwrap();
        assert_eq!((proposal.revision(), changes.record.is_some()), (revision, writes_record));
    }
}

/// The sample keys, after a rotation has retired them.
fn retired_keys() -> Keyring {
    let retired = |random| {
        let line = Key::hmac(random).to_line();
        Key::parse_file(&format!("retired {}", line.expose_secret())).unwrap()
    };
    Keyring::new(retired([1; 32]), retired([2; 32]))
}

#[test]
fn a_retired_key_vouches_only_for_a_proposal_that_can_write_no_more() {
    for (name, opens) in [
        ("inspected", false),
        ("running", false),
        ("executed", true),
        ("denied", true),
        ("rereading", true),
        ("unconfirmed", true),
    ] {
        let mut proposal = standing_at(stage(name), ONCE);
        let row = sealed(&mut proposal);
        assert_eq!(Proposal::open(proposal.id(), row, &retired_keys()).is_ok(), opens, "{name}");
    }
}

#[test]
fn a_read_back_needs_a_grant_whose_key_is_not_retired() {
    assert!(running(ONCE).can_be_read_back(&keys()));
    assert!(!running(ONCE).can_be_read_back(&retired_keys()));
    assert!(!planned(ONCE, json!({}), &["a"]).can_be_read_back(&keys()));
}
