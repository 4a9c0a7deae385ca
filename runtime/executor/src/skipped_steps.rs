//! Code that skips a step does not compile.
//!
//! Each case is one function in two forms. The form that takes the step must compile, so the other
//! cannot fail for a wrong name. `.ci/checks/skipped-steps` also holds it to its error code.

macro_rules! cases {
    ($($name:ident: $head:literal, takes $takes:literal, skips $skips:literal, $code:ident;)*) => {$(
        #[doc = concat!("```no_run\n", cases!(@function $head, $takes), "```")]
        #[doc = concat!("```compile_fail,", stringify!($code), "\n", cases!(@function $head, $skips), "```")]
        mod $name {}
    )*};
    (@function $head:literal, $body:literal) => {
        concat!(
            "use writgate_core::{grant::*, keys::*, lifecycle::{*, run::*}, outcome::*, plan::*, proposal::*, ruling::*, time::*, value::*};\n",
            "async fn case(", $head, ") -> Option<()> { let _ = ", $body, "; None }\n"
        )
    };
}

cases! {
    a_ruling_comes_only_from_policy:
        "it: &Proposal, plan: Plan, rules: &dyn gate::Rules, now: Timestamp, ruling: Ruling",
        takes "gate::Judgement::of(it, Some(plan), rules, now)",
        skips "gate::Ruled { intent: it.intent().clone(), ruling, advice: gate::Advice::Passed }",
        E0451;
    a_grant_is_considered_only_for_what_policy_permits:
        "permitted: gate::Permitted, ruling: Ruling, conditions: gate::Conditions",
        takes "gate::Event::Checked(permitted, conditions)",
        skips "gate::Event::Checked(ruling, conditions)",
        E0308;
    a_grant_is_signed_only_by_a_step:
        "it: &mut Proposal, event: gate::Event<'_>, cx: &gate::Context<'_>, claims: Claims",
        takes "gate::step(it, event, cx)",
        skips "Grant::mint(claims, cx.keys)",
        E0624;
    a_grant_is_spent_only_once_it_is_verified:
        "grant: Grant, it: &Proposal, keys: &Keyring, ledger: &mut impl Ledger, now: Timestamp",
        takes "grant.verify(it.intent(), keys).ok()?.spend(ledger, now)",
        skips "grant.spend(ledger, now)",
        E0599;
    a_run_needs_a_spend:
        "verified: VerifiedGrant, spent: SpentGrant, it: &Proposal",
        takes "SpentGrant::check_drift(spent, it, false)",
        skips "SpentGrant::check_drift(verified, it, false)",
        E0308;
    a_run_needs_the_commit_of_its_spend:
        "spend: PendingSpend, ledger: &mut impl Ledger, it: Proposal",
        takes "spend.after_commit(ledger, move |spent| drop(spent.check_drift(&it, false)))",
        skips "spend.0.check_drift(&it, false)",
        E0616;
    a_spend_starts_one_run:
        "spent: SpentGrant, it: &Proposal",
        takes "[spent.check_drift(it, false)]",
        skips "[spent.check_drift(it, false), spent.check_drift(it, false)]",
        E0382;
    a_write_needs_the_check_for_drift:
        "mut check: DriftCheck, facts: Fields, checks: &mut impl Checks",
        takes "check.compare(Ok(facts)).ok()?.clear_next(checks).await",
        skips "check.clear_next(checks).await",
        E0599;
    a_write_is_sent_only_once_stops_and_guards_have_cleared_it:
        "to: &writgate_egress::Connection, mut writes: Undrifted, planned: PlannedWrite, checks: &mut impl Checks",
        takes "to.send(writes.clear_next(checks).await.ok()??, todo!(), todo!(), todo!(), || async { Ok(()) })",
        skips "to.send(planned, todo!(), todo!(), todo!(), || async { Ok(()) })",
        E0308;
    only_the_checks_clear_a_write:
        "mut writes: Undrifted, checks: &mut impl Checks, permit: ReadPermit, write: PlannedWrite",
        takes "writes.clear_next(checks).await",
        skips "Cleared { permit, index: 0, write }",
        E0451;
    a_cleared_write_is_sent_once:
        "send: impl Fn(Cleared), write: Cleared",
        takes "[send(write)]",
        skips "[send(write), send(write)]",
        E0382;
    executed_needs_a_read_that_shows_the_plan:
        "delivery: Delivery, reading: Reading, observed: Fields",
        takes "delivery.conclude(reading, Kind::Repeatable, Moment::Settled)",
        skips "Outcome::Executed(Confirmed(observed))",
        E0423;
    a_run_ends_only_as_its_steps_conclude:
        "delivered: Delivered, read: ReadBack, outcome: Outcome",
        takes "executor::Event::Ended(delivered.conclude(read, Moment::Settled, false)?)",
        skips "executor::Event::Ended(outcome.into())",
        E0277;
    only_a_step_moves_a_proposal:
        "it: &mut Proposal, event: executor::Event, cx: &executor::Context<'_>, observed: Fields",
        takes "executor::step(it, event, cx)",
        skips "it.end(Role::Executor, Stage::Executed { observed }, cx.now)",
        E0624;
}
