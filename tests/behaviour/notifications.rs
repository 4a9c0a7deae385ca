//! `[[notify]]`, against a receiver that plays a webhook and Slack.

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::harness::*;

const SECRET: &[u8; 32] = b"test-only-webhook-secret-32bytes";
const PAGES: &str = "https://writgate.example.com/ops";
const HOSTILE: &str = "<!channel> <https://evil.example|x> @here";

struct World {
    project: Project,
    target: Target,
    receiver: Target,
    bot: String,
}

impl World {
    /// Refunds above $50 need someone of `finance`, and every DNS change someone of `network`.
    fn new() -> Self {
        let (project, target, receiver) = (Project::new(), Target::start(), Target::start());
        receiver.accept_any().route("POST /*", |_| Response::new(200, "ok"));
        project.with_refunds(&target).with_dns(&target).permit_all().policy(&format!(
            r#"@id("large") @escalate("Large refunds need a person") @approvers("finance")
               forbid (principal, action == Action::"{REFUND}", resource) when {{ context.params.amount > 5000 }};
               @id("dns") @escalate("DNS needs a person") @approvers("network")
               forbid (principal, action == Action::"{DNS}", resource);"#
        ));
        project.edit_config("[listen]", &format!("public_url = \"{PAGES}/\"\n[listen]"));
        project.credential("hook_secret", &format!("whsec_{}\n", BASE64.encode(SECRET)));
        let bot = project.agent("bot");
        Self { project, target, receiver, bot }
    }

    /// It posts to `/NAME`.
    fn webhook(&self, name: &str, lines: &str) -> &Self {
        self.project.config(&format!(
            "[[notify]]\nkind = \"webhook\"\nname = \"{name}\"\nurl = \"{}/{name}\"\ncredential = \"hook_secret\"\n{lines}",
            self.receiver.url()
        ));
        self
    }

    fn slack(&self) {
        let url = format!("{}/services/T0/B0/test-only-slack-secret", self.receiver.url());
        self.project.credential("slack_url", &url);
        self.project.config("[[notify]]\nkind = \"slack\"\ncredential = \"slack_url\"");
    }

    /// Whatever was sent before has arrived by then, since a channel keeps the log's order.
    #[track_caller]
    fn until(&self, path: &str, text: &str) -> Vec<Request> {
        eventually_some(&format!("{path} has got {text:?}"), || {
            let mut got = self.receiver.requests();
            got.retain(|request| request.is(&format!("POST {path}")));
            got.iter().any(|request| request.body.contains(text)).then_some(got)
        })
    }

    fn escalate(&self, server: &Server, amount: u64) -> String {
        server.agent(&self.bot).propose(REFUND, refund(amount)).assert_state("pending").id()
    }
}

fn notices(requests: &[Request]) -> Vec<Value> {
    requests
        .iter()
        .flat_map(|each| each.json()["data"]["notices"].as_array().unwrap().clone())
        .collect()
}

fn topics(requests: &[Request]) -> Vec<String> {
    notices(requests).iter().map(|notice| notice["topic"].as_str().unwrap().into()).collect()
}

#[test]
fn a_proposal_that_is_sent_four_times_is_notified_once_signed_and_with_its_link() {
    let world = World::new();
    let server = world.webhook("hook", "").project.serve();
    server.agent(&world.bot).propose(REFUND, refund(100)).assert_state("executed");
    let ids = [(); 4].map(|()| world.escalate(&server, 9000));
    world.project.run(&["pause", "--reason", "The end"]).ok();
    let got = world.until("/hook", "The end");
    assert_eq!(topics(&got), ["pending", "paused"]);

    let (request, notice) = (&got[0], &notices(&got)[0]);
    assert_eq!(request.json()["type"], "pending");
    assert_eq!(notice["url"], format!("{PAGES}/proposals/{}", ids[3]));
    assert_eq!(notice["title"], format!("Approval needed: {REFUND} by bot"));
    assert!(notice["lines"][0].as_str().unwrap().contains("$90.00"), "{notice}");
    assert_eq!(notice["lines"][1], "Why: Large refunds need a person (finance)");
    let [id, at] = ["webhook-id", "webhook-timestamp"].map(|name| request.header(name).unwrap());
    let mac = Hmac::<Sha256>::new_from_slice(SECRET)
        .unwrap()
        .chain_update(format!("{id}.{at}.{}", request.body));
    let signature = format!("v1,{}", BASE64.encode(mac.finalize().into_bytes()));
    assert_eq!(request.header("webhook-signature"), Some(&*signature));
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    assert!(now.abs_diff(at.parse().unwrap()) < 300, "{at}");
}

#[test]
fn a_batch_is_notified_once_when_it_waits_and_once_when_it_is_left_partly_done() {
    let world = World::new();
    let ann = world.project.person("ann", &["finance"]);
    let server = world.webhook("hook", "").project.serve();
    let steps = [("ch_a", 100), ("ch_b", 9000), ("ch_c", 200)].map(
        |(charge, amount)| json!({ "action": REFUND, "params": { "charge": charge, "amount": amount } }),
    );
    let path = server.agent(&world.bot).propose_batch(&steps).path();
    world.until("/hook", "a batch of 3 steps");
    world.target.on_next_write(Fault::StatusAfter(200)).on_next_write(Fault::StatusBefore(400));
    server.person(&ann).approve_at(&path).assert_code("partly-done");
    world.project.run(&["pause", "--reason", "The end"]).ok();
    let got = world.until("/hook", "The end");
    let mut heard = topics(&got);
    heard.sort();
    assert_eq!(heard, ["paused", "pending", "unconfirmed"]);
    let told = notices(&got).into_iter().find(|notice| notice["topic"] == "unconfirmed").unwrap();
    assert_eq!(told["url"], format!("{PAGES}{}", path.replace("/v1", "")));
}

#[test]
fn a_batch_that_ends_at_a_step_in_doubt_is_notified_with_what_was_never_sent() {
    let world = World::new();
    let server = world.webhook("hook", "").project.serve();
    let steps = ["ch_a", "ch_b", "ch_c"]
        .map(|charge| json!({ "action": REFUND, "params": { "charge": charge, "amount": 100 } }));
    world.target.on_next_write(Fault::StatusBefore(500));
    server.agent(&world.bot).submit_batch(&steps);
    world.until("/hook", "May have happened: step 1. Never sent: steps 2, 3.");
    world.project.run(&["pause", "--reason", "The end"]).ok();
    let all = notices(&world.until("/hook", "The end"));
    assert_eq!(all.iter().filter(|it| it["title"].to_string().contains("A batch")).count(), 1);
}

#[test]
fn a_run_that_ends_after_a_finding_is_notified_only_if_it_contradicts_it() {
    let world = World::new();
    world.webhook("hook", "").project.config("[timing]\nlease = \"1s\"");
    let (ann, server) = (world.project.person("ann", &["finance"]), world.project.serve());
    let bot = server.agent(&world.bot);
    let [_, wrong] = [(100, true), (200, false)].map(|(amount, happened)| {
        world.target.on_next_write(Fault::HoldAfter);
        let id = bot.submit(REFUND, refund(amount)).id();
        world.target.await_held();
        world.project.take_runs_away();
        bot.await_state(&id, "unconfirmed");
        server.person(&ann).resolve(&id, happened).assert_status(200);
        world.target.release();
        eventually("its late end is audited", || {
            let entries = world.project.run(&["audit", "export", "--proposal", &id]).ok();
            entries.stdout.contains("ended-late")
        });
        id
    });
    let mut told = notices(&world.until("/hook", "A finding is contradicted"));
    told.retain(|notice| notice["title"].as_str().unwrap().contains("finding"));
    assert_eq!((told.len(), &told[0]["proposal_id"]), (1, &json!(wrong)));
    let why = told[0]["lines"][1].as_str().unwrap();
    assert!(why.starts_with("ann recorded that it did not happen, but"), "{why}");
    assert!(why.contains("ended executed"), "{why}");
}

#[test]
fn each_channel_hears_only_of_its_groups_actions_and_topics() {
    let world = World::new();
    world.webhook("finance", "groups = [\"finance\"]").webhook("dns", "actions = [\"dns.*\"]");
    let server = world
        .webhook("operations", "on = [\"unknown-action\", \"unconfirmed\", \"resumed\"]")
        .project
        .serve();
    let bot = server.agent(&world.bot);
    bot.propose("shell.run", json!({})).assert_code("unknown-action");
    world.target.on_next_write(Fault::DropBefore);
    bot.propose(REFUND, refund(100)).assert_state("unconfirmed");
    world.escalate(&server, 9000);
    bot.propose(DNS, dns_record("192.0.2.1")).assert_state("pending");
    let last_refund = world.escalate(&server, 9001);
    let last_record = bot.propose(DNS, dns_record("192.0.2.2")).id();
    world.project.run(&["pause"]).ok();
    world.project.run(&["resume"]).ok();

    let actions = |got: &[Request]| -> Vec<_> {
        notices(got).iter().map(|each| each["action"].clone()).collect()
    };
    assert_eq!(actions(&world.until("/finance", &last_refund)), [REFUND, REFUND]);
    assert_eq!(actions(&world.until("/dns", &last_record)), [DNS, DNS]);
    assert_eq!(
        topics(&world.until("/operations", "resumed")),
        ["unknown-action", "unconfirmed", "resumed"]
    );
}

#[test]
fn the_oldest_pending_proposal_is_recalled_when_it_passes_its_age() {
    let world = World::new();
    let lines = "on = [\"overdue\"]\noverdue_after = \"1s\"\ngroups = [\"finance\"]";
    let server = world.webhook("hook", lines).project.serve();
    server.agent(&world.bot).propose(DNS, dns_record("192.0.2.1")).assert_state("pending");
    let [oldest, _] = [9000, 9001].map(|amount| world.escalate(&server, amount));
    let notice = notices(&world.until("/hook", "Still waiting after")).remove(0);
    assert_eq!((&notice["topic"], &notice["proposal_id"]), (&json!("overdue"), &json!(oldest)));
}

#[test]
fn a_message_outlives_an_outage_and_a_crash_and_a_flood_becomes_one_digest() {
    let world = World::new();
    let owner = world.project.person("owner", &["finance"]);
    let mut server = world.webhook("hook", "").project.serve();
    world.receiver.route("POST /*", |_| Response::new(503, "later"));
    let first = world.escalate(&server, 6000);
    let tried = world.until("/hook", &first).remove(0);
    let ids: Vec<_> = (1..=31).map(|more| world.escalate(&server, 6000 + more)).collect();
    server.person(&owner).deny(&ids[0], "No").assert_state("denied");
    server.kill();

    world.receiver.route("POST /*", |_| Response::new(200, "ok"));
    let _server = world.project.serve();
    let mut got = world.until("/hook", "digest");
    let digest = got.pop().unwrap();
    assert!(
        got.len() > 1
            && got.iter().all(|each| each.header("webhook-id") == tried.header("webhook-id"))
    );
    let data = &digest.json()["data"];
    assert_eq!(data["title"], "Digest: 30 new proposals to decide");
    assert_eq!(
        (&data["url"], &data["notices"][0]["proposal_id"]),
        (&json!(format!("{PAGES}/")), &json!(ids[1]))
    );
    assert_eq!(notices(&[digest]).len(), 10);
}

#[test]
fn a_receiver_that_hangs_or_refuses_content_holds_up_no_proposal_and_no_other_channel() {
    let world = World::new();
    let server = world.webhook("slow", "").webhook("picky", "").project.serve();
    world
        .receiver
        .on_next("POST /slow", Fault::HoldBefore)
        .on_next("POST /picky", Fault::StatusBefore(400));
    let first = world.escalate(&server, 9000);
    world.receiver.await_held();
    server.agent(&world.bot).propose(REFUND, refund(100)).assert_state("executed");
    let got = world.until("/picky", &world.escalate(&server, 9001));
    let retried = &got[1].json()["data"];
    assert_eq!(
        (&retried["notices"], &retried["url"]),
        (&json!([]), &json!(format!("{PAGES}/proposals/{first}")))
    );
}

#[test]
fn three_gates_send_each_message_once() {
    let world = World::new();
    world.webhook("hook", "digest_every = \"1ms\"");
    let gates = [&[][..], &["--role", "gate"], &["--role", "gate"]]
        .map(|role| world.project.serve_with(role));
    let ids: Vec<_> =
        (0..9).map(|turn| world.escalate(&gates[turn % 3], 9000 + turn as u64)).collect();
    world.project.run(&["pause", "--reason", "The end"]).ok();
    let mut told = notices(&world.until("/hook", "The end"));
    told.retain(|notice| notice["topic"] == "pending");
    assert_eq!(
        told.iter().map(|notice| notice["proposal_id"].as_str().unwrap()).collect::<Vec<_>>(),
        ids
    );
}

#[test]
fn what_was_edited_in_the_store_is_never_sent() {
    let world = World::new();
    let mut server = world.webhook("hook", "").project.serve();
    let first = world.escalate(&server, 9000);
    world.until("/hook", &first);
    server.stop();
    for reason in ["Genuine", "The end"] {
        world.project.run(&["pause", "--reason", reason]).ok();
    }
    world.project.edit_log(|text| text.replace("Genuine", "Call 555 0100"));
    let _server = world.project.serve();
    assert_eq!(topics(&world.until("/hook", "The end")), ["pending", "paused"]);
}

/// Slack's incoming webhooks as its reference describes them: JSON with `text` and up to 50 blocks,
/// text objects of 1 to 3,000 characters, `&`, `<` and `>` escaped, and 429 with `Retry-After`.
#[test]
fn slack_gets_blocks_in_which_an_agent_can_mention_nobody_and_link_nowhere() {
    let world = World::new();
    world.slack();
    let server = world.project.serve();
    world
        .receiver
        .route("POST /*", |_| Response::new(429, "rate_limited").header("retry-after", "1"));
    let bot = server.agent(&world.bot);
    let params = json!({ "zone": "example.com", "name": "www.example.com", "type": "TXT", "value": HOSTILE, "ttl": 300 });
    let id =
        bot.propose_with(DNS, params, json!({ "reason": HOSTILE })).assert_state("pending").id();
    server.await_log("429");
    for number in 0..20 {
        bot.propose(&format!("{number}{HOSTILE}\u{202e}\n{}", "&".repeat(900)), json!({}));
    }
    world.receiver.route("POST /*", |_| Response::new(200, "ok"));

    let got = world.until("/services/*", "unknown actions");
    assert!(
        got[0].body.contains("&lt;!channel&gt; &lt;https[:]//evil[.]example"),
        "{}",
        got[0].body
    );
    assert_eq!(
        got[0].json()["blocks"][1]["elements"][0]["text"],
        format!("<{PAGES}/proposals/{id}|Open in Writgate>")
    );
    for request in &got {
        assert_eq!(request.header("content-type"), Some("application/json"));
        let payload = request.json();
        let blocks = payload["blocks"].as_array().unwrap();
        assert!(blocks.len() <= 50 && !payload["text"].as_str().unwrap().contains("evil"));
        for block in blocks {
            let object =
                if block["type"] == "section" { &block["text"] } else { &block["elements"][0] };
            let text = object["text"].as_str().unwrap();
            assert!((1..=3000).contains(&text.chars().count()), "{text}");
            if object["type"] == "mrkdwn" {
                assert!(
                    text.starts_with(&format!("<{PAGES}/")) && !text.contains("evil"),
                    "{text}"
                );
            } else {
                assert!(
                    !["<", ">", "://", " @", "\u{202e}"].iter().any(|live| text.contains(live)),
                    "{text}"
                );
            }
        }
    }
    assert!(!server.log().contains("slack-secret"));
}

#[test]
fn notify_test_says_which_channel_works_and_gives_no_secret_away() {
    let world = World::new();
    world.webhook("hook", "").slack();
    world.project.run(&["notify", "test"]).ok().prints("slack").prints("sent");
    assert_eq!(topics(&world.until("/hook", "A test")), ["test"]);
    world.project.run(&["notify", "test", "slak"]).exits(2).says("did you mean `slack`");
    world.receiver.stop();
    let failed = world.project.run(&["notify", "test", "slack"]).exits(1).prints("refused");
    assert!(!failed.to_string().contains("slack-secret"), "{failed}");
}

#[test]
fn a_mistake_in_a_channel_is_refused_with_its_remedy() {
    let world = World::new();
    world.project.credential("plain", "not a key");
    let clean = world.project.read("writgate.toml");
    let ntfy = "kind = \"ntfy\"\nurl = \"https://ntfy.example.com/a\"";
    let mail = "kind = \"email\"\nurl = \"smtp://mail.example.com\"\nfrom = \"a@example.com\"";
    for (lines, says) in [
        ("kind = \"slak\"".into(), "did you mean `slack`"),
        (
            "kind = \"slack\"\nurl = \"https://hooks.example.com/x\"".into(),
            "a Slack URL is a secret",
        ),
        ("kind = \"slack\"\ncredential = \"../x\"".into(), "without a path"),
        ("kind = \"slack\"\ncredential = \"absent\"".into(), "cannot be read"),
        (
            "kind = \"slack\"\ncredential = \"hook_secret\"".into(),
            "must hold an incoming webhook's URL",
        ),
        (
            "kind = \"webhook\"\nurl = \"https://example.com\"\ncredential = \"plain\"".into(),
            "base64",
        ),
        ("kind = \"ntfy\"\nurl = \"https://ntfy.example.com\"".into(), "the topic's `url`"),
        (format!("{ntfy}\non = [\"pendin\"]"), "did you mean `pending`"),
        (format!("{ntfy}\ngroups = []"), "cannot be empty"),
        (format!("{ntfy}\nactions = [\"dnz.*\"]"), "matches no action"),
        (format!("{ntfy}\nto = [\"a@example.com\"]"), "does not belong"),
        (format!("{ntfy}\n[[notify]]\n{ntfy}"), "already a channel named `ntfy`"),
        (mail.into(), "needs `to`"),
        (
            format!("{mail}\nto = [\"a@example.com\\r\\nBcc: b@example.com\"]"),
            "not one mail address",
        ),
        (format!("{mail}\nto = [\"a@example.com\"]\nusername = \"a\""), "needs both"),
    ] {
        world.project.write("writgate.toml", format!("{clean}\n[[notify]]\n{lines}\n"));
        world.project.run(&["check"]).exits(2).says(says);
    }
}

#[test]
fn only_a_channel_that_asks_for_outcomes_hears_how_proposals_end() {
    let world = World::new();
    world.webhook("usual", "").webhook("ends", "on = [\"outcome\"]");
    world.webhook("finance", "on = [\"outcome\"]\ngroups = [\"finance\"]");
    let (ann, server) = (world.project.person("ann", &["finance"]), world.project.serve());
    let (bot, ann) = (server.agent(&world.bot), server.person(&ann));
    bot.propose(REFUND, refund(100)).assert_state("executed");
    world.target.set_refund_status("pending");
    let doubtful = bot.propose(REFUND, refund(200)).assert_state("unconfirmed").id();
    ann.resolve(&doubtful, true).assert_status(200);
    let denied = world.escalate(&server, 9000);
    ann.deny(&denied, "See https://evil.example");

    let told = |path| -> Vec<Value> {
        let notices = notices(&world.until(path, "https[:]//evil[.]example"));
        notices.iter().map(|each| json!([each["topic"], each["state"], each["code"]])).collect()
    };
    let denial = json!(["outcome", "denied", "denied-by-person"]);
    assert_eq!(
        json!(told("/ends")),
        json!([
            ["outcome", "executed", "executed"],
            ["outcome", "unconfirmed", "resolved-happened"],
            denial
        ])
    );
    assert_eq!(told("/finance"), [denial]);
    world.project.run(&["pause", "--reason", "The end"]).ok();
    assert!(!topics(&world.until("/usual", "The end")).contains(&"outcome".into()));
}
