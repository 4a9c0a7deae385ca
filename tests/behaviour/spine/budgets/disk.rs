//! P8 under a flood: what comes to nothing is stored whole, then as hashes, and then only counted.

use writgate_core::digest::Digest;

use super::*;

const BUDGET: usize = 160_000;
const PAST_BUDGET: &str = "429 too-many-refusals";

fn source() -> Value {
    json!({ "source": "x".repeat(3000) })
}

/// Repeats `attempt` until it gets 429, and says how many did not.
#[track_caller]
fn use_up(attempt: impl Fn(usize) -> Reply) -> usize {
    let first = (0..500).map(|n| (n, attempt(n))).find(|(_, reply)| reply.status == 429);
    let (count, reply) = first.expect("it is never refused");
    reply.is(PAST_BUDGET).says("`refusal_bytes_per_hour`");
    count
}

fn stored_bytes(rig: &Rig, agent: &str) -> usize {
    rig.project.unpack_proposals();
    let rows = rig.project.sql(&format!(
        "SELECT length(intent) + length(docket) + length(status) + length(words)
         FROM proposals WHERE agent = '{agent}'"
    ));
    let (lines, own) = (rig.project.log_lines(), format!(r#""agent":"{agent}""#));
    let entries = lines.iter().filter(|line| line.contains(&own)).map(String::len);
    rows.iter().map(|row| row[0].parse::<usize>().unwrap()).chain(entries).sum()
}

#[test]
fn refusals_past_an_agents_budget_are_hashed_then_counted_and_its_good_requests_go_on() {
    let mut rig = Rig::start(|project, target| {
        project.with_home(target).with_refunds(target);
        project.set("caps", "refusal_bytes_per_hour", BUDGET).done()
    });
    let other = rig.add_agent("other");
    let paid = rig.bot.propose(REFUND, refund(2000)).is(EXECUTED).id();
    let unknown = |api: &Api| api.propose_with("shell.exec", json!({}), source());
    let stored = use_up(|_| unknown(&rig.bot));
    for _ in 0..20 {
        unknown(&rig.bot).is(PAST_BUDGET).says("`unknown-action`");
    }
    let call = json!({ "action": "shell.exec", "params": {}, "reason": "A test" });
    let told = rig.bot.call_tool("propose_action", call);
    assert_eq!(told["structuredContent"]["code"], "too-many-refusals", "{told}");
    assert!(stored_bytes(&rig, "bot") <= BUDGET);
    assert_eq!(rig.server.log().matches(r#""message":"refused""#).count(), stored);

    let retry = rig.bot.propose(REFUND, refund(2000)).is(EXECUTED);
    assert_eq!((retry.id(), &retry["duplicate"]), (paid, &json!(true)));
    rig.bot.propose(STATE_GET, hall()).is(EXECUTED);
    rig.bot.propose(COVER_STOP, hall()).is(EXECUTED);
    rig.bot.propose(LIGHT_SET, light(true)).is(EXECUTED);
    unknown(&other).is("403 denied unknown-action");

    rig.server.stop();
    let log = rig.audit();
    let details = |code: &str| -> Vec<_> {
        let fits = |entry: &&Value| entry["agent"] == "bot" && entry["code"] == code;
        log.iter().filter(fits).map(|entry| &entry["detail"]).collect()
    };
    let (refused, text) = (details("unknown-action"), source()["source"].take());
    let hash = Digest::of(text.as_str().unwrap()).to_string();
    assert_eq!(refused.len(), stored);
    assert!(refused[0]["source"] == text && refused[stored - 1]["source"] == hash);
    let counted = |code: &str| -> u64 {
        details("too-many-refusals")
            .iter()
            .filter_map(|detail| detail["codes"][code].as_u64())
            .sum()
    };
    assert_eq!((counted("unknown-action"), counted("duplicate")), (22, 1));

    rig.serve_again(&[]);
    unknown(&rig.bot).is(PAST_BUDGET);
    rig.project.sql("UPDATE refusal_bytes SET slot = slot - 13");
    unknown(&rig.bot).is("403 denied unknown-action");
}

#[test]
fn writes_that_keep_being_denied_get_429_without_a_read_whatever_denies_them() {
    let arrange = |project: &Project, target: &Target| {
        let rules = r#"@id("no") forbid (principal == Agent::"blocked", action, resource)
                       unless { context.facts has value };
                       @id("ask") @escalate("Ask") forbid (principal == Agent::"withdrawn", action, resource);"#;
        project.with_kv(target).policy(rules).limit("one", "per = \"agent\"\nmax = 1");
        for name in ["blocked", "withdrawn", "paused", "failing", "limited"] {
            project.write(&format!("{name}.key"), project.agent(name));
        }
        project.set("caps", "refusal_bytes_per_hour", BUDGET).done()
    };
    in_both_shapes(arrange, |rig, other| {
        let agent = |name: &str| rig.server.agent(&rig.project.read(&format!("{name}.key")));
        rig.owner.post("/v1/pause", json!({ "agent": "paused" })).assert_status(200);
        agent("limited").propose(KV, kv("first", "1")).is(EXECUTED);
        for name in ["blocked", "withdrawn", "paused", "failing", "limited"] {
            let (api, mode) = (agent(name), if name == "failing" { "trap" } else { "behave" });
            let attempt = |n: usize| {
                let params = with(kv(&format!("{name}-{n}"), "1"), json!({ "mode": mode }));
                let reply = api.propose_with(KV, params, source());
                if reply["state"] == "pending" {
                    api.delete(&format!("/v1/proposals/{}", reply.id())).assert_code("withdrawn");
                }
                reply
            };
            let (denied, reads) = (use_up(attempt), rig.target.reads().len());
            (denied..denied + 10).for_each(|n| drop(attempt(n).is(PAST_BUDGET)));
            assert_eq!(rig.target.reads().len(), reads, "{name}");
            let wait = attempt(denied).headers["retry-after"].to_str().unwrap().parse::<u32>();
            assert_eq!(wait.unwrap() > 1, name != "paused", "{name}");
            assert!(denied > 5 && stored_bytes(rig, name) <= BUDGET, "{name}");
        }
        other.propose(KV, kv("a", "1")).is(EXECUTED);

        rig.owner.post("/v1/resume", json!({ "agent": "paused" })).assert_status(200);
        agent("paused").propose(KV, kv("resumed", "1")).is(EXECUTED);

        // As if most of an hour had passed since its last denial.
        rig.project.sql("UPDATE refusal_bytes SET write_denied_at = write_denied_at - 3000000");
        agent("failing").propose(KV, kv("b", "1")).is(EXECUTED);
    });
}
