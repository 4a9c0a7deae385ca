use serde_json::{Value as Json, from_value, json};

use super::*;
use crate::{
    observation::{Check, Expectation, Observation},
    plan::HttpReply,
    proposal::samples,
    time::{Period, Timestamp},
};

const NOW: Timestamp = Timestamp::from_millis(1_800_000_000_000);
const ONCE: Kind = Kind::Once { remembered_for: Period::seconds(600) };
const REREAD: Moment = Moment::Afterwards { later_run: None };

fn why() -> Failure {
    Failure::new(Code::parse("why"), "Because")
}

fn state(outcome: Option<Outcome>) -> &'static str {
    match outcome {
        None => "again",
        Some(Outcome::Executed { .. }) => "executed",
        Some(Outcome::Accepted(_)) => "accepted",
        Some(Outcome::Denied(_)) => "denied",
        Some(Outcome::Failed { .. }) => "failed",
        Some(Outcome::Unconfirmed { reread_can_help: true, .. }) => "reread",
        Some(Outcome::Unconfirmed { .. }) => "unconfirmed",
    }
}

fn answered(status: u16, headers: &[(&str, &str)]) -> ReadLog {
    let headers = headers.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    let mut log = ReadLog::default();
    log.note_http(&HttpReply { status, headers, body: Vec::new() }, NOW);
    log
}

fn json_404() -> ReadLog {
    answered(404, &[("content-type", "application/problem+json; charset=utf-8")])
}

/// A plan expects `the-value` to be `planned`. `before` is the fact of that name, if there is one.
fn read(before: Option<Json>, planned: Json, observation: Observation, log: &ReadLog) -> Reading {
    let check = Check::Equals(from_value(planned).unwrap());
    let declared: Vec<_> = before.iter().map(|_| "the_value").collect();
    let present = before.filter(|fact| !fact.is_null());
    let facts: Fields = present.map(|fact| ("the_value".into(), fact)).into_iter().collect();
    let expect = [Expectation { name: "the-value".into(), check }];
    Reading::of(&expect, Some((&declared, &facts)), Ok(observation), log)
}

fn values(value: Json) -> Observation {
    Observation::Values([("the-value".into(), from_value(value).unwrap())].into())
}

/// After a good read of a plan to make it 2.
fn shows(before: Option<Json>, now: Json) -> Reading {
    read(before, json!(2), values(now), &answered(200, &[]))
}

/// The outcomes for a write that was accepted, declined, of unknown fate, and partly sent.
fn outcomes(reading: &Reading, kind: Kind, moment: Moment) -> String {
    let deliveries = [
        Delivery::Accepted,
        Delivery::Declined(why()),
        Delivery::Unknown(why()),
        Delivery::Partial(why()),
    ];
    deliveries.map(|each| state(each.conclude(reading.clone(), kind, moment))).join(" ")
}

#[test]
fn only_a_plan_of_which_nothing_left_is_denied() {
    use Fate::*;
    for (planned, fates, expected) in [
        (1, vec![], "denied"),
        (1, vec![NotSent(why())], "denied"),
        (1, vec![Refused(why())], "failed"),
        (2, vec![Refused(why())], "failed"),
        (1, vec![Accepted], "accepted"),
        (1, vec![Declined(why())], "declined"),
        (1, vec![Unknown(why())], "unknown"),
        (2, vec![Accepted, Accepted], "accepted"),
        (2, vec![Accepted, Unknown(why())], "unknown"),
        (2, vec![Accepted, Declined(why())], "unknown"),
        (2, vec![Deferred, Accepted], "deferred"),
        (2, vec![Accepted], "partial"),
        (2, vec![Accepted, NotSent(why())], "partial"),
        (2, vec![Accepted, Refused(why())], "partial"),
        (2, vec![Unknown(why())], "partial"),
        (2, vec![Declined(why())], "partial"),
    ] {
        let found = match Delivery::of(&vec![samples::write(); planned], &fates, None) {
            Ok(Delivery::Deferred) => "deferred",
            Ok(Delivery::Accepted) => "accepted",
            Ok(Delivery::Declined(_)) => "declined",
            Ok(Delivery::Unknown(_)) => "unknown",
            Ok(Delivery::Partial(_)) => "partial",
            Err(outcome) => state(Some(outcome)),
        };
        assert_eq!(found, expected, "{planned} planned, {fates:?}");
    }
}

#[test]
fn a_plan_stopped_half_way_says_which_writes_left() {
    let fates = [Fate::Accepted, Fate::NotSent(Failure::new(Code::GuardOff, "The guard is off"))];
    let Ok(Delivery::Partial(cause)) = Delivery::of(&vec![samples::write(); 3], &fates, None)
    else {
        panic!()
    };
    assert_eq!(
        cause.message,
        "Only part of the plan was carried out: write 1 of 3 (PUT /a) was sent and accepted; \
         write 2 of 3 (PUT /a) was not sent; write 3 of 3 (PUT /a) was not sent. \
         It stopped on `guard-off`: The guard is off."
    );
}

#[test]
fn a_write_of_unknown_fate_is_never_called_failed_for_what_a_read_lacks() {
    use Moment::*;
    let text = || "x".to_owned();
    let old = || Some(json!(1));
    for (reading, moment, expected) in [
        (shows(old(), json!(2)), Settling, "executed executed executed unconfirmed"),
        (shows(old(), json!(1)), Settling, "again again again unconfirmed"),
        (shows(old(), json!(1)), Settled, "failed failed reread unconfirmed"),
        (Reading::NotYet(text()), Settling, "again again again unconfirmed"),
        (Reading::NotYet(text()), Settled, "reread reread reread unconfirmed"),
        (Reading::Unreadable(why()), Settled, "reread reread reread unconfirmed"),
        (Reading::Rejected(text()), Settling, "failed failed failed unconfirmed"),
        (Reading::CannotCheck(text()), Settling, "accepted unconfirmed unconfirmed unconfirmed"),
    ] {
        assert_eq!(
            outcomes(&reading, Kind::Repeatable, moment),
            expected,
            "{reading:?} {moment:?}"
        );
    }
}

#[test]
fn failed_needs_a_target_that_is_as_it_was() {
    use Moment::*;
    let gone = |log| read(Some(json!(null)), json!(2), values(json!(null)), &log);
    for (reading, moment, expected) in [
        (shows(Some(json!(null)), json!(null)), Settled, "failed failed"),
        // The target normalised the value, or is still on its way.
        (shows(Some(json!(1)), json!(3)), Settled, "reread reread"),
        (shows(Some(json!(1)), json!(1)), CutShort, "reread reread"),
        // Nothing says what it was.
        (shows(None, json!(1)), Settled, "reread reread"),
        // What was to be created is not found.
        (shows(None, json!(null)), Settled, "reread failed"),
        // Someone may have put the old value back since.
        (shows(Some(json!(1)), json!(1)), REREAD, "reread reread"),
        (shows(None, json!(null)), REREAD, "reread failed"),
        (gone(json_404()), Settled, "reread reread"),
        (gone(answered(404, &[("content-type", "text/html")])), Settled, "reread reread"),
    ] {
        for kind in [Kind::Repeatable, ONCE] {
            let found = outcomes(&reading, kind, moment);
            assert_eq!(found, format!("{expected} reread unconfirmed"), "{reading:?} {moment:?}");
        }
    }
}

#[test]
fn without_a_yes_from_the_target_a_match_counts_only_if_the_write_made_it() {
    let deleted = |log| read(Some(json!(1)), json!(null), values(json!(null)), &log);
    for (reading, kind, tells) in [
        (shows(Some(json!(1)), json!(2)), Kind::Repeatable, true),
        (shows(None, json!(2)), ONCE, true),
        (shows(Some(json!(2)), json!(2)), Kind::Repeatable, false),
        (shows(Some(json!(2)), json!(2)), ONCE, false),
        (shows(None, json!(2)), Kind::Repeatable, false),
        (shows(Some(json!(1)), json!(2)), Kind::Halt, false),
        (deleted(json_404()), Kind::Repeatable, false),
    ] {
        let without = if tells { "executed" } else { "unconfirmed" };
        let expected = format!("executed {without} {without} unconfirmed");
        assert_eq!(outcomes(&reading, kind, Moment::Settling), expected, "{reading:?} {kind:?}");
    }
}

#[test]
fn a_later_run_on_the_target_is_named_and_nothing_is_concluded_from_its_values() {
    let later = ProposalId::new(NOW, 0, [7; 10]);
    let moment = Moment::Afterwards { later_run: Some(later) };
    for (now, expected) in [(1, "unconfirmed"), (2, "executed"), (3, "unconfirmed")] {
        let found = outcomes(&shows(Some(json!(1)), json!(now)), Kind::Repeatable, moment);
        assert_eq!(found, format!("{expected} unconfirmed unconfirmed unconfirmed"), "{now}");
    }
    let outcome = Delivery::Accepted.conclude(shows(Some(json!(1)), json!(3)), ONCE, moment);
    let Some(Outcome::Unconfirmed { cause, .. }) = outcome else { panic!("{outcome:?}") };
    assert!(cause.code == Code::Overwritten && cause.message.contains(&later.to_string()));

    let own_refund = outcomes(&shows(None, json!(2)), ONCE, moment);
    assert_eq!(own_refund, "executed executed executed unconfirmed");
}

#[test]
fn a_value_that_changed_but_not_as_planned_is_named_beside_the_old_and_the_planned() {
    let outcome = Delivery::Accepted.conclude(shows(Some(json!(1)), json!(3)), ONCE, REREAD);
    let Some(Outcome::Unconfirmed { cause, observed, .. }) = outcome else { panic!("{outcome:?}") };
    assert_eq!(
        cause.message,
        "The target accepted it, but a read shows that `the-value` is 3 (it was 1), not 2."
    );
    assert_eq!(Json::from(observed.unwrap()), json!({ "the_value": 3 }));
}

#[test]
fn an_observation_counts_only_after_a_good_read() {
    let mut withheld = answered(200, &[]);
    withheld.note_failure(&Failure::withheld_reply("pay"));
    let html = || answered(404, &[("content-type", "application/xhtml+xml")]);
    let bad = [302, 401, 429, 500, 404].map(|status| answered(status, &[]));
    for log in bad.iter().chain([&withheld, &html()]) {
        let claims = [
            values(json!(2)),
            Observation::Rejected("no".into()),
            Observation::CannotCheck("no".into()),
        ];
        for claim in claims {
            let reading = read(None, json!(2), claim, log);
            assert!(matches!(reading, Reading::Unreadable(_)), "{reading:?} after {log:?}");
        }
    }
    let unread = read(None, json!(2), values(json!(2)), &ReadLog::default());
    let absent = read(None, json!(2), Observation::Rejected("gone".into()), &json_404());
    let silent = read(None, json!(null), Observation::Values([].into()), &answered(200, &[]));
    assert!([unread, absent, silent].iter().all(|each| matches!(each, Reading::Unreadable(_))));
}

#[test]
fn values_that_show_only_a_part_of_the_write_are_never_executed_nor_failed() {
    for (now, expected) in [(2, "accepted unconfirmed unconfirmed"), (1, "reread reread reread")] {
        let values = from_value(json!({ "the-value": now, "_unchecked": ["password"] })).unwrap();
        let reading =
            read(Some(json!(1)), json!(2), Observation::Values(values), &answered(200, &[]));
        assert_eq!(outcomes(&reading, ONCE, Moment::Settled), format!("{expected} unconfirmed"));
    }
}

#[test]
fn a_partial_plan_keeps_what_a_read_showed() {
    let outcome = Delivery::Partial(why()).conclude(shows(None, json!(2)), ONCE, Moment::Settled);
    let observed = Some(Fields::from_iter([("the_value".into(), 2.into())]));
    assert_eq!(
        outcome,
        Some(Outcome::Unconfirmed { cause: why(), observed, reread_can_help: false })
    );
}

#[test]
fn retry_after_is_seconds_or_a_date_and_an_hour_at_most() {
    for (value, seconds) in [
        (" 60", Some(60)),
        ("Fri, 15 Jan 2027 08:02:00 GMT", Some(120)),
        ("18446744073709551615", Some(3600)),
        ("soon", None),
    ] {
        let asked = answered(429, &[("retry-after", value)]).retry_at();
        assert_eq!(asked.map(|at| at.since(NOW).as_secs()), seconds, "{value}");
    }
}
