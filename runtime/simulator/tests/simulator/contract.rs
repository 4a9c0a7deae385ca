//! What every store must do: the in-memory one, SQLite and, in `tests/services`, PostgreSQL.

use std::{sync::mpsc, time::Duration};

use serde_json::json;
use writgate_core::{
    grant::GrantError,
    keys::Role,
    lifecycle::Queue,
    limits::{Charge, Quota},
    names::ProposalId,
    outcome::Delivery,
    pause::PauseScope,
    proposal::{
        Doubt, FollowUp, Kind, Proposal, Stage, State,
        samples::{self, NOW},
    },
    time::{Period, Timestamp},
    value::{Failure, Fields},
};
use writgate_store::{Result, StoreError, Transaction, Urgency, WorkItem};

use super::backend::Backend;

const MINUTE: Duration = Duration::from_secs(60);

/// `with_store` calls each test with an empty store.
pub(crate) fn hold(with_store: impl Fn(&dyn Fn(&mut dyn Backend))) {
    let tests: [fn(&mut Fixture); 15] = [
        a_grant_is_spent_once_and_only_a_commit_hands_it_out,
        the_grant_of_a_denied_proposal_cannot_be_spent,
        a_save_of_an_outdated_proposal_changes_nothing,
        a_transaction_that_fails_leaves_nothing_behind,
        runs_on_one_target_take_turns_in_order_and_a_halt_never_waits,
        a_write_is_in_doubt_for_its_targets_until_it_is_confirmed,
        a_halt_supersedes_only_what_came_before_it_for_its_targets,
        on_off_on_is_three_proposals_and_on_on_is_one,
        a_refund_is_a_duplicate_until_ten_minutes_after_it_was_sent_whatever_came_between,
        a_limit_has_room_again_when_enough_has_expired_or_is_given_back,
        a_distinct_limit_counts_each_value_once_until_its_last_use_expires,
        a_run_is_taken_over_only_once_its_lease_has_ended,
        a_pause_holds_for_its_scope_until_it_is_lifted,
        a_backlog_crowds_a_target_only_ahead_of_another_agent,
        an_agents_runs_and_refusals_are_counted,
    ];
    for test in tests {
        with_store(&|store| test(&mut Fixture { store, now: NOW }));
    }
}

struct Fixture<'a> {
    store: &'a mut dyn Backend,
    now: Timestamp,
}

impl Fixture<'_> {
    fn run<T>(&mut self, job: impl FnOnce(&mut dyn Transaction) -> Result<T>) -> T {
        self.store.run(self.now, job).unwrap()
    }

    fn pass(&mut self, seconds: u64) {
        self.now = self.now + Duration::from_secs(seconds);
    }

    fn save(&mut self, mut proposal: Proposal) -> Proposal {
        self.run(|tx| tx.record_grant(proposal.grant_id(), &[]).and(tx.save(&mut proposal)));
        proposal
    }

    fn start(&mut self, mut proposal: Proposal) -> Proposal {
        samples::run(&mut proposal, None);
        self.save(proposal)
    }

    fn finish(&mut self, mut proposal: Proposal) -> Proposal {
        samples::run(&mut proposal, Some(Stage::Executed { observed: Fields::new() }));
        self.save(proposal)
    }

    fn spend(&mut self, proposal: &Proposal) -> Result<(), GrantError> {
        self.run(|tx| proposal.verified_grant(tx.keys()).unwrap().spend(tx, NOW)).map(drop)
    }

    fn runnable(&mut self) -> Vec<ProposalId> {
        ids(self.run(|tx| tx.runnable()))
    }

    fn duplicate_of(&mut self, proposal: Proposal) -> Option<ProposalId> {
        self.run(|tx| tx.find_duplicate("bot", [proposal.record().fingerprint; 2]))
            .map(|it| it.id())
    }

    /// Charges the bucket for a minute if there is room.
    fn try_charge(&mut self, item: Option<&str>, amount: u64, max: u64) -> (Quota, ProposalId) {
        let charge = Charge { bucket: "b".into(), item: item.map(Into::into), amount };
        let (grant, expires) = (set(0, &[]).grant_id(), self.now + MINUTE);
        let quota = self.run(|tx| tx.quota(&charge, max, MINUTE));
        if quota == Quota::Enough {
            self.run(|tx| tx.record_grant(grant, &[(charge, expires)]));
        }
        (quota, grant.proposal)
    }
}

fn ids(items: Vec<WorkItem>) -> Vec<ProposalId> {
    items.iter().map(|item| item.id).collect()
}

fn set(value: u32, targets: &[&str]) -> Proposal {
    samples::approved(Kind::Repeatable, json!({ "value": value }), targets)
}

fn later(seconds: u64) -> Quota {
    Quota::Later(NOW + Duration::from_secs(seconds))
}

fn a_grant_is_spent_once_and_only_a_commit_hands_it_out(it: &mut Fixture) {
    let proposal = it.save(set(1, &["a"]));
    let (handed_out, runs) = mpsc::channel();
    for (commit, expected) in [(Err(StoreError::Overloaded), 0), (Ok(()), 1)] {
        let handed_out = handed_out.clone();
        let _ = it.store.run(NOW, |tx| {
            let spend = proposal.verified_grant(tx.keys()).unwrap().spend(tx, NOW)?.unwrap();
            spend.after_commit(tx, move |grant| handed_out.send(grant).unwrap());
            commit
        });
        assert_eq!(runs.try_iter().count(), expected);
    }
    it.run(|tx| tx.record_grant(proposal.grant_id(), &[]));
    assert_eq!(it.spend(&proposal), Err(GrantError::Spent(NOW)));
}

fn the_grant_of_a_denied_proposal_cannot_be_spent(it: &mut Fixture) {
    let approved = it.save(set(1, &["a"]));
    let mut denied = approved.clone();
    samples::deny(&mut denied);
    it.save(denied);
    assert_eq!(it.spend(&approved), Err(GrantError::Void));
}

fn a_save_of_an_outdated_proposal_changes_nothing(it: &mut Fixture) {
    let mut outdated = it.save(set(1, &["a"]));
    let id = it.finish(outdated.clone()).id();
    assert!(!it.run(|tx| tx.is_current(&outdated)));
    samples::deny(&mut outdated);
    assert!(matches!(it.run(|tx| Ok(tx.save(&mut outdated))), Err(StoreError::Conflict)));
    let stored = it.run(|tx| tx.load(id)).unwrap();
    assert_eq!(
        (stored.state(), stored.timeline().len(), stored.audit_id()),
        (State::Executed, 4, Some(4))
    );
}

fn a_transaction_that_fails_leaves_nothing_behind(it: &mut Fixture) {
    let mut proposal = set(1, &["a"]);
    let failed =
        it.store.run(NOW, |tx| tx.save(&mut proposal).and(Err::<(), _>(StoreError::Conflict)));
    assert!(failed.is_err() && it.run(|tx| tx.load(proposal.id())).is_none());
    let next = it.save(set(2, &["a"]));
    assert_eq!((it.runnable(), next.audit_id()), (vec![next.id()], Some(2)));
}

fn runs_on_one_target_take_turns_in_order_and_a_halt_never_waits(it: &mut Fixture) {
    let made = [set(1, &["a"]), set(2, &["a", "b"]), set(3, &["b"]), set(4, &["c"])];
    let [last, both, first, apart] = [2, 1, 0, 3].map(|nth| it.save(made[nth].clone()));
    let halt = it.save(samples::approved(Kind::Halt, json!({}), &["a"]));
    assert_eq!(it.runnable(), [halt.id(), first.id(), apart.id()]);
    let waits = [&first, &both, &last, &halt].map(|each| it.run(|tx| tx.must_wait(each)));
    assert_eq!(waits, [false, true, true, false]);
    for (done, next) in [(first, both.id()), (both, last.id())] {
        let running = it.start(done);
        assert_eq!(it.runnable(), [halt.id(), apart.id()]);
        let read_at = running.audit_id().unwrap();
        let done = it.finish(running);
        assert_eq!(it.runnable(), [halt.id(), next, apart.id()]);
        assert!(it.run(|tx| tx.touched_since(&done, read_at)));
        assert!(!it.run(|tx| tx.touched_since(&done, read_at + 1)));
        assert!(it.run(|tx| tx.last_runs(&done)).iter().all(|id| *id == done.id()));
    }
}

fn a_write_is_in_doubt_for_its_targets_until_it_is_confirmed(it: &mut Fixture) {
    let [lost, same, apart] = [&["a", "b"][..], &["a", "b"], &["c"]].map(|on| it.save(set(1, on)));
    let (mut lost, cause) = (it.start(lost), Failure::executor_lost());
    let (delivery, follow_up) = (Delivery::Unknown(cause.clone()), FollowUp::None);
    let doubt = Doubt { cause, observed: None, delivery, receipt: None, follow_up };
    samples::run(&mut lost, Some(Stage::Unconfirmed(doubt)));
    let lost = it.save(lost);
    let in_doubt = |it: &mut Fixture, on: &Proposal| {
        it.run(|tx| tx.writes_in_doubt(on)).iter().map(Proposal::id).collect::<Vec<_>>()
    };
    let found = [&lost, &same, &apart].map(|on| in_doubt(it, on));
    assert_eq!(found, [vec![], vec![lost.id()], vec![]]);
    it.finish(lost);
    assert_eq!(in_doubt(it, &same), []);
}

fn a_halt_supersedes_only_what_came_before_it_for_its_targets(it: &mut Fixture) {
    let [running, waiting, apart] = ["a", "a", "b"].map(|target| it.save(set(1, &[target])));
    let running = it.start(running);
    let halt = it.save(samples::approved(Kind::Halt, json!({}), &["a"]));
    it.now = NOW - Duration::from_millis(1);
    it.run(|tx| tx.record_halt(&halt));
    assert!(!it.run(|tx| tx.is_superseded(&waiting)));
    it.now = NOW;
    assert_eq!(it.run(|tx| tx.record_halt(&halt)), [running.id(), waiting.id()]);
    let halted = [&running, &apart, &halt].map(|each| it.run(|tx| tx.is_superseded(each)));
    assert_eq!(halted, [true, false, false]);
    assert!(!it.run(|tx| tx.must_wait(&set(2, &["a"]))));

    let fingerprint = halt.record().fingerprint;
    assert_eq!(it.run(|tx| tx.equal_halts(fingerprint, 8)), [halt.id()]);
    it.run(|tx| tx.note_halt_sent(halt.id()));
    assert_eq!(it.run(|tx| tx.equal_halts(fingerprint, 8)), []);
    let halts = it.run(|tx| tx.halts_in([Queue::Approved, Queue::Running]));
    assert_eq!(
        Vec::from_iter(halts.into_iter().map(|it| (it.id, it.fingerprint))),
        [(halt.id(), None)]
    );
}

fn on_off_on_is_three_proposals_and_on_on_is_one(it: &mut Fixture) {
    let on = it.save(set(1, &["lamp"]));
    it.save(set(7, &["other"]));
    assert_eq!(it.duplicate_of(set(1, &["lamp"])), Some(on.id()));
    let off = it.save(set(0, &["lamp"]));
    assert_eq!(it.duplicate_of(set(1, &["lamp"])), None);
    it.finish(off);
    assert_eq!(it.duplicate_of(set(0, &["lamp"])), None);
}

fn a_refund_is_a_duplicate_until_ten_minutes_after_it_was_sent_whatever_came_between(
    it: &mut Fixture,
) {
    let once = Kind::Once { remembered_for: Period::seconds(600) };
    let refund = |amount| samples::approved(once, json!({ "amount": amount }), &["ch"]);
    let first = it.save(refund(20));
    let second = it.save(refund(30));
    let first = it.finish(first);
    assert_eq!(it.run(|tx| tx.waiting_like(&first, NOW)), [second.id()]);
    it.pass(599);
    assert!(!it.run(|tx| tx.tidy()));
    assert_eq!(it.duplicate_of(refund(20)), Some(first.id()));
    it.pass(1);
    assert_eq!(it.duplicate_of(refund(20)), None);
    assert!(it.run(|tx| tx.tidy()));
}

fn a_limit_has_room_again_when_enough_has_expired_or_is_given_back(it: &mut Fixture) {
    assert_eq!(it.try_charge(None, 501, 500).0, Quota::Never);
    assert_eq!(it.try_charge(None, 200, 500).0, Quota::Enough);
    it.pass(10);
    let (_, second) = it.try_charge(None, 300, 500);
    assert_eq!(it.try_charge(None, 1, 500).0, later(60));
    assert_eq!(it.try_charge(None, 201, 500).0, later(70));
    it.pass(50);
    assert_eq!(it.try_charge(None, 200, 500).0, Quota::Enough);
    it.run(|tx| tx.return_charges(second));
    assert_eq!(it.try_charge(None, 301, 500).0, later(120));
    assert_eq!(it.try_charge(None, 300, 500).0, Quota::Enough);
}

fn a_distinct_limit_counts_each_value_once_until_its_last_use_expires(it: &mut Fixture) {
    for (wait, room, expected) in [
        (0, "hall", Quota::Enough),
        (10, "den", Quota::Enough),
        (10, "hall", Quota::Enough),
        (0, "loft", later(70)),
        (45, "loft", later(70)),
        (5, "loft", Quota::Enough),
    ] {
        it.pass(wait);
        assert_eq!(it.try_charge(Some(room), 1, 2).0, expected, "{room}");
    }
}

fn a_run_is_taken_over_only_once_its_lease_has_ended(it: &mut Fixture) {
    let id = it.start(set(1, &["a"])).id();
    let take_over = |it: &mut Fixture| {
        let until = it.now + MINUTE;
        let due = it.run(|tx| tx.due_rereads());
        let taken = it.run(|tx| tx.take_over(id, Queue::Running, Some("other"), until));
        let listed = Vec::from_iter(due.iter().map(|each| (each.item.id, each.urgency)));
        assert_eq!(listed, Vec::from_iter(taken.then_some((id, Urgency::AfterCrash))));
        taken
    };
    it.run(|tx| tx.renew_lease(id, "node", NOW + MINUTE));
    it.run(|tx| tx.renew_lease(id, "other", NOW + 9 * MINUTE));
    it.pass(59);
    assert!(!take_over(it) && it.run(|tx| tx.is_leased_to(id, "node")));
    assert_eq!(it.run(|tx| tx.actions_at_work()).len(), 1);
    it.pass(1);
    assert_eq!(ids(it.run(|tx| tx.overdue(Queue::Running, NOW + MINUTE))), [id]);
    assert!(take_over(it) && !it.run(|tx| tx.is_leased_to(id, "node")));
    assert!(!take_over(it));
}

fn a_pause_holds_for_its_scope_until_it_is_lifted(it: &mut Fixture) {
    let intent = set(1, &["a"]).intent().clone();
    let [own, other] = ["bot", "other"].map(|name| PauseScope::Agent(name.parse().unwrap()));
    it.run(|tx| tx.pause(other, "ann", None, Role::Gate));
    assert_eq!(it.run(|tx| tx.pause_refusal(&intent)), None);
    it.run(|tx| tx.pause(own.clone(), "ann", Some("first".into()), Role::Gate));
    let pause = it.run(|tx| tx.pause(own.clone(), "bob", Some("second".into()), Role::Gate));
    assert_eq!((&*pause.by, pause.audit_id.id()), ("ann", Some(3)));
    assert!(it.run(|tx| tx.pause_refusal(&intent)).unwrap().message.contains("(first; second)"));
    assert_eq!([(); 2].map(|()| it.run(|tx| tx.resume(&own, "ann", Role::Gate))), [true, false]);
    assert_eq!(it.run(|tx| tx.pause_refusal(&intent)), None);
}

fn a_backlog_crowds_a_target_only_ahead_of_another_agent(it: &mut Fixture) {
    let backlog = [1, 2, 3].map(|value| it.save(set(value, &["a"])).id());
    assert_eq!(it.run(|tx| tx.crowding_writes(NOW + MINUTE, 1)), []);
    it.save(samples::approved_for("other", Kind::Repeatable, json!({}), &["a"]));
    it.save(set(4, &["a"]));
    assert_eq!(it.run(|tx| tx.crowding_writes(NOW + MINUTE, 1)), backlog[1..]);
    assert_eq!(it.run(|tx| tx.crowding_writes(NOW, 1)), []);
}

fn an_agents_runs_and_refusals_are_counted(it: &mut Fixture) {
    let agent = "bot".parse().unwrap();
    it.save(set(1, &["a"]));
    let pending = it.save(samples::pending(&["b"]));
    assert_eq!(
        it.run(|tx| tx.reasons_shown(&pending)),
        Some(vec![pending.record().escalations.clone()])
    );
    let runs = [(Kind::Repeatable, 1), (Kind::Repeatable, 2), (Kind::Read, 1)];
    let runs = runs.map(|(kind, at_least)| it.run(|tx| tx.has_runs("bot", kind, at_least)));
    assert_eq!((runs, it.run(|tx| tx.pending_of("bot"))), ([true, false, false], 1));
    assert_eq!(it.run(|tx| tx.undecided_writes_since(&agent, NOW)), 2);

    it.run(|tx| tx.count_refusal(&agent, 100));
    assert_eq!(it.run(|tx| tx.refusal_bytes(&agent)).stored, 100);
    let mut denied = pending;
    samples::deny(&mut denied);
    it.save(denied);
    let used = it.run(|tx| tx.refusal_bytes(&agent));
    assert!(used.stored > 2048 && used.write_denied_at == NOW);
    it.pass(3900);
    assert_eq!(it.run(|tx| tx.refusal_bytes(&agent)).stored, 0);
}
