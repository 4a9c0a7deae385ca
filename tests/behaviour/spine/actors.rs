//! An agent that acts for a person whose token it passes on.

use super::rig::*;
use crate::workloads::{ISSUER, Signer};

const PENDING: &str = "202 pending needs-approval";

struct Office {
    rig: Rig,
    signer: Signer,
}

impl Office {
    /// `lines` go into the `actor` table of `bot`. `ann` and `bob` are in the group `finance`.
    fn start(lines: &str, rules: &str, config: &str) -> (Self, [Api; 2]) {
        let signer = Signer::new("k1");
        let mut rig = Rig::start(|project, target| project.with_refunds(target).done());
        let project = &rig.project;
        project.extend("[people.owner]", "logins = []").policy(rules).config(config);
        project.write("jwks.json", json!({ "keys": [signer.public()] }).to_string());
        project.config(&format!(
            "[issuers.login]\nurl = \"{ISSUER}\"\naudience = \"writgate\"\njwks_file = \"jwks.json\"\n\
             [agents.bot.actor]\nissuer = \"login\"\n{lines}"
        ));
        let keys = ["ann", "bob"].map(|name| {
            let login = format!("{name}@example.com");
            let add = ["person", "add", name, "--login", &login, "--group", "finance"];
            project.run(&add).ok().stdout
        });
        rig.reload();
        let people = keys.map(|key| rig.server.person(key.trim()));
        (Self { rig, signer }, people)
    }

    fn token(&self, name: &str, claims: Value) -> String {
        let own =
            json!({ "sub": name, "email": format!("{name}@Example.com"), "email_verified": true });
        self.signer.token(with(own, claims))
    }

    fn bot_for(&self, name: &str) -> Api {
        self.rig.bot.acting_for(&self.token(name, json!({ "groups": ["support"] })))
    }
}

#[test]
fn only_a_true_token_names_an_actor_and_it_is_never_stored() {
    let (mut office, _) = Office::start("required = true", "", "");
    let bot = office.rig.bot.clone();
    bot.propose_with(REFUND, refund(1), json!({ "actor": "ann" })).is("401 unauthenticated");
    let forged =
        Signer::new("k1").token(json!({ "email": "ann@example.com", "email_verified": true }));
    let faults =
        [json!({ "aud": "another" }), json!({ "exp": 1 }), json!({ "email_verified": false })];
    for token in
        faults.map(|claims| office.token("ann", claims)).into_iter().chain([forged, String::new()])
    {
        bot.acting_for(&token).propose(REFUND, refund(1)).is("401 unauthenticated").says("user's");
    }
    let token = office.token("ann", json!({}));
    office.rig.add_agent("other").acting_for(&token).get("/v1/actions").assert_status(401);
    assert_eq!(office.rig.target.writes(), []);

    let said = json!({ "actor": "the-boss" });
    let id = bot.acting_for(&format!("Bearer {token}")).propose_with(REFUND, refund(1), said).id();
    let Office { rig, .. } = &office;
    let entry = rig.await_entry(&id, "executed");
    assert_eq!([&entry["verified_actor"], &entry["actor"]], ["ann", "the-boss"]);
    let page = rig.owner.get(&format!("/proposals/{id}")).text;
    assert!(
        page.contains("<b>ann</b> <small>(verified)") && page.contains("as it claims"),
        "{page}"
    );
    let signature = token.rsplit('.').next().unwrap();
    assert!(!rig.project.store_text().contains(signature) && !rig.server.log().contains(signature));

    rig.project.write("user.jwt", format!("{token}\n"));
    let file = rig.project.path("user.jwt");
    rig.server.run(&rig.bot_key, &["show", &id, "--actor-file", file.to_str().unwrap()]).ok();
}

#[test]
fn each_actor_has_their_own_duplicates_keys_proposals_and_limit_and_policy_reads_them() {
    let rule = r#"@id("support") forbid (principal, action, resource) when { context.params.amount > 100 }
                  unless { principal has actor_groups && principal.actor_groups.contains("support") };"#;
    let limit =
        "[[limits]]\nname = \"few\"\nactions = [\"*\"]\nper = \"actor\"\nmax = 1\nwindow = \"1h\"";
    let (office, _) = Office::start("", rule, limit);
    let (ann, cy, nobody) = (office.bot_for("ann"), office.bot_for("cy"), &office.rig.bot);
    let keyed =
        |bot: &Api| bot.propose_with(REFUND, refund(200), json!({ "idempotency_key": "k" }));
    keyed(nobody).is("403 denied forbidden");
    let [hers, his] = [&ann, &cy].map(|bot| keyed(bot).is(EXECUTED).id());
    assert_eq!(
        (keyed(&ann).id(), ann.propose(REFUND, refund(200)).id()),
        (hers.clone(), hers.clone())
    );
    assert_eq!(office.rig.target.refunds(), [200, 200]);

    for other in [&cy, nobody] {
        other.show(&hers).assert_status(404);
    }
    assert_eq!(cy.get("/v1/proposals")["proposals"].as_array().unwrap().len(), 1);
    assert_eq!(office.rig.owner.show(&his)["verified_actor"], "cy@example.com");
    ann.propose(REFUND, refund(300)).is("403 denied limit-exceeded");
    nobody.propose(REFUND, refund(50)).is(EXECUTED);
}

#[test]
fn their_own_vote_counts_only_where_a_rule_says_so() {
    let rules = r#"
        @id("large") @escalate("Large") @approvers("finance")
        forbid (principal, action, resource) when { context.params.amount >= 6000 };
        @id("small") @escalate("Small") @approvers("finance") @actor("may-approve")
        forbid (principal, action, resource) when { context.params.amount == 1 };"#;
    let (office, [ann, bob]) = Office::start("", rules, "");
    let bot = office.bot_for("ann");
    let own = bot.propose(REFUND, refund(6000)).is(PENDING).id();
    ann.approve(&own).is("403 not-an-approver").says("your own request");
    bob.approve(&own).is(EXECUTED);

    let steps =
        [(1, 1), (2, 7000)].map(|(n, it)| json!({ "action": REFUND, "params": refund_of(n, it) }));
    let batch = bot.propose_batch(&steps).is(PENDING).path();
    ann.approve_at(&batch).assert_state("pending");
    bob.approve_at(&batch).is(EXECUTED);

    ann.approve(&bot.propose(REFUND, refund(1)).id()).is(EXECUTED);
    ann.deny(&bot.propose(REFUND, refund(8000)).id(), "I meant $8").assert_state("denied");
}

#[test]
fn a_rule_can_ask_exactly_that_person_and_blocks_where_there_is_none() {
    let rules = r#"
        @id("sure") @escalate("Is this what you want?") @actor("confirms") forbid (principal, action, resource);
        @id("large") @escalate("Large") @approvers("finance")
        forbid (principal, action, resource) when { context.params.amount >= 6000 };"#;
    let (mut office, [ann, bob]) = Office::start("", rules, "");
    office.rig.bot.propose(REFUND, refund(1)).is("403 denied forbidden").says("no token");
    let bot = office.bot_for("ann");
    let small = bot.propose(REFUND, refund(1)).is(PENDING).id();
    let pretender = office.rig.project.run(&[
        "person",
        "add",
        "eve",
        "--key-only",
        "--group",
        "person:ann@example.com",
    ]);
    let eve = office.rig.server.person(pretender.ok().stdout.trim());
    let shown = json!({ "intent_hash": ann.show(&small)["intent_hash"] });
    for other in [&bob, &eve] {
        other.post(&format!("/v1/proposals/{small}/approve"), &shown).assert_status(404);
    }
    ann.approve(&small).is(EXECUTED);

    // Her confirmation is no approval for her group.
    let large = bot.propose(REFUND, refund(6000)).id();
    ann.approve(&large).assert_state("pending");
    bob.approve(&large).is(EXECUTED);

    let orphaned = bot.propose(REFUND, refund(2)).id();
    office.rig.project.edit_config("[agents.bot.actor]", "[agents.other.actor]");
    office.rig.reload();
    ann.approve(&orphaned).assert_state("denied");
}

#[test]
fn an_actor_is_still_known_once_they_are_listed_or_renamed() {
    let rules = r#"
        @id("sure") @escalate("Sure?") @actor("confirms") forbid (principal, action, resource);
        @id("other") @escalate("Another") forbid (principal, action, resource);"#;
    let (mut office, [ann, bob]) = Office::start("", rules, "");
    let ids = [("ann", 1), ("cy", 2)]
        .map(|(name, n)| office.bot_for(name).propose(REFUND, refund_of(n, 1)).id());
    let project = &office.rig.project;
    project.edit_config("people.ann", "people.anna");
    let cy = project.run(&["person", "add", "cy", "--login", "cy@example.com"]).ok().stdout;
    office.rig.reload();
    for (actor, id) in [ann, office.rig.server.person(cy.trim())].iter().zip(&ids) {
        actor.approve(id).is("200 pending needs-approval");
        bob.approve(id).is(EXECUTED);
    }
}

#[test]
fn a_config_in_which_an_actor_could_be_faked_or_not_be_recognised_is_refused() {
    let (office, _) = Office::start("", "", "");
    let (project, good) = (&office.rig.project, office.rig.project.read("writgate.toml"));
    for (old, new, complaint) in [
        ("logins = []", "", "no mail address"),
        ("issuer = \"login\"", "issuer = \"logon\"", "no [issuers.logon]"),
        ("issuer = \"login\"", "", "name the `issuer`"),
        ("[agents.bot]", "[agents.bot]\nattributes.actor_name = \"ann\"", "only a verified token"),
    ] {
        project.write("writgate.toml", good.replace(old, new));
        project.run(&["check"]).exits(2).says(complaint);
    }
    // It publishes nothing until a client can log a user in.
    office.rig.bot.get("/.well-known/oauth-protected-resource").assert_status(404);
}
