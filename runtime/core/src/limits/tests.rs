use serde_json::json;

use super::*;
use crate::proposal::samples;

fn limit(keys: &str) -> Result<Limit, String> {
    let text = format!("name = 'l'\nmax = 4\nwindow = '2m'\n{keys}");
    toml::from_str(&text).map_err(|error| error.message().into())
}

#[test]
fn a_star_stands_for_any_run_of_characters() {
    for (pattern, name, fits) in [
        ("home.*", "home.light.set", true),
        ("home.*", "homes.light", false),
        ("*", "x", true),
        ("*.set", "home.light.set", true),
        ("home.*.set", "home.set", false),
        ("a*b*c", "a-b-c", true),
        ("a*b*c", "a-c-c", false),
        ("home.light", "home.light.set", false),
    ] {
        assert_eq!(matches(pattern, name), fits, "{pattern} on {name}");
    }
}

#[test]
fn proposals_share_a_bucket_only_when_they_share_what_the_limit_is_per() {
    let base = samples::content("bot", json!({"room": "hall", "amount": 7}), &["a"]);
    let other_agent = samples::content("other", json!({"room": "hall", "amount": 7}), &["a"]);
    let other_room = samples::content("bot", json!({"room": "den", "amount": 7}), &["b"]);
    for (per, shared) in [
        ("all", [true, true, true]),
        ("agent", [false, true, true]),
        ("turn", [false, true, false]),
        ("target", [true, false, true]),
        ("params.room", [true, false, true]),
    ] {
        let limit = limit(&format!("actions = ['*']\nper = '{per}'\nsum = 'amount'")).unwrap();
        let first = limit.charges(&base, None);
        assert_eq!(first[0].amount, 7);
        let others = [(&other_agent, None), (&other_room, None), (&base, Some("t2"))];
        assert_eq!(
            others.map(|(intent, turn)| limit.charges(intent, turn) == first),
            shared,
            "{per}"
        );
    }
}

#[test]
fn the_parts_between_stars_must_follow_each_other_without_overlap() {
    for (pattern, name, fits) in [
        ("*ab*ab*", "abab", true),
        ("*ab*ab*", "ab", false),
        ("*ab*ba*", "aba", false),
        ("*ab*cd*", "---abcd", true),
        ("*ab*cd*", "cdab", false),
    ] {
        assert_eq!(matches(pattern, name), fits, "{pattern} on {name}");
    }
}

#[test]
fn a_limit_covers_only_the_actions_that_it_lists() {
    let limit = limit("actions = ['pay.*', 'dns.set']\nper = 'all'").unwrap();
    for (action, covered) in [("pay.refund", true), ("dns.set", true), ("dns.delete", false)] {
        assert_eq!(limit.covers(action), covered, "{action}");
    }
}

#[test]
fn name_window_and_max_are_each_refused_under_their_own_key() {
    let good = limit("actions = ['*']\nper = 'all'").unwrap();
    for (limit, expected) in [
        (Limit { name: "two words".into(), ..good.clone() }, Err("name")),
        (Limit { window: Period::seconds(0), ..good.clone() }, Err("window")),
        (Limit { max: 1 << 53, ..good.clone() }, Ok(())),
        (Limit { max: (1 << 53) + 1, ..good }, Err("max")),
    ] {
        let found = limit.check(&["pay.refund"]).map_err(|error| error.key);
        assert_eq!(found, expected, "{limit:?}");
    }
}

#[test]
fn a_question_mark_is_no_wildcard() {
    assert!(matches("a?*", "a?b") && !matches("a?*", "abc"));
}

#[test]
fn a_value_that_cannot_be_summed_costs_more_than_the_limit_allows() {
    let limit = limit("actions = ['*']\nper = 'all'\nsum = 'amount'").unwrap();
    for params in [json!({}), json!({"amount": -1}), json!({"amount": "3"})] {
        let charges = limit.charges(&samples::content("bot", params.clone(), &["a"]), None);
        assert_eq!(charges[0].amount, limit.max + 1, "{params}");
    }
}

#[test]
fn a_limit_is_put_into_words() {
    for (max, keys, words) in [
        (1, "per = 'all'", "at most 1 action in 2m"),
        (4, "per = 'target'", "at most 4 actions per target in 2m"),
        (4, "per = 'params.room'", "at most 4 actions per `room` in 2m"),
        (4, "per = 'turn'\ndistinct = 'to'", "at most 4 different values of `to` per turn in 2m"),
        (4, "per = 'agent'\nsum = 'amount'", "a total `amount` of at most 4 per agent in 2m"),
    ] {
        let limit = Limit { max, ..limit(&format!("actions = ['*']\n{keys}")).unwrap() };
        assert_eq!(limit.to_string(), words);
    }
}
