//! `writgate action add`, and the page that gets a new user started with it.

use std::{fs, path::Path, process::Command};

use crate::harness::*;

const CONFIG: &str = "writgate.toml";
const ADD_DNS: &str =
    "dns.record.update --handler powerdns-record --connection dns --setting zones=example.com";

/// With the connection `dns`.
fn project(url: &str) -> Project {
    let project = Project::new();
    let mut add = project.command(&["connection", "add", "dns", url, "--header", "X-API-Key"]);
    project.run_with_stdin(&mut add, TOKEN).ok();
    project
}

/// `line` is what follows `action add`.
fn add(project: &Project, line: &str) -> Run {
    Run::of(project.command(&["action", "add"]).args(line.split(' ')))
}

fn repository(file: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(file)).unwrap()
}

#[test]
fn nothing_is_permitted_until_the_starter_rule_is_pasted_and_then_a_person_decides() {
    let target = Target::start();
    let project = project(&target.url());
    let (bot, owner) = (project.agent("bot"), project.person("owner", &[]));
    let policy = project.read("policies/rules.cedar");
    let rule = add(&project, ADD_DNS).ok().stdout;
    assert_eq!(project.read("policies/rules.cedar"), policy);
    let refused = project.serve().agent(&bot).propose(DNS, dns_record("192.0.2.1"));
    assert!(refused.status >= 400 && target.requests().is_empty());

    let later = project.policy(&rule).agent("later");
    let server = project.serve();
    assert!(server.agent(&later).propose(DNS, dns_record("192.0.2.1")).status >= 400);
    let id = server.agent(&bot).propose(DNS, dns_record("192.0.2.1")).assert_state("pending").id();
    assert!(target.writes().is_empty());
    server.person(&owner).approve(&id);
    server.agent(&bot).await_state(&id, "executed");
}

#[test]
fn the_starter_rule_loads_and_escalates_whoever_the_agents_are() {
    for (agents, options, permitted) in [
        (&[][..], "", [true, true, true]),
        (&["a", "b"], "", [true, true, true]),
        (&["a", "b", "c"], " --agent a --agent c --agent a", [true, false, true]),
    ] {
        let project = project("http://127.0.0.1:9");
        agents.iter().for_each(|name| drop(project.agent(name)));
        project.policy(r#"@id("charge.get-needs-a-person") forbid (principal == Agent::"z", action, resource);"#);
        let line = format!("charge.get --handler stripe-charge --connection dns{options}");
        project.policy(&add(&project, &line).ok().stdout);
        for (agent, is_permitted) in ["a", "b", "c"].into_iter().zip(permitted) {
            if !agents.contains(&agent) {
                project.agent(agent);
            }
            let explain = ["policy", "explain", "charge.get", "charge=ch_1", "--agent", agent];
            let answer = project.run(&explain).ok().stdout;
            let verdict = answer.lines().last().unwrap();
            assert!(
                verdict.starts_with(if is_permitted { "escalate" } else { "block" }),
                "{answer}"
            );
        }
    }
}

#[test]
fn each_permit_that_covers_it_is_named_with_its_place() {
    let project = project("http://127.0.0.1:9");
    project.connection("other", "http://127.0.0.1:9");
    add(&project, &ADD_DNS.replace("record.update", "old")).ok();
    let rules = r#"@id("all") permit (principal, action, resource);
permit (principal, action in Action::"dns.*", resource);
@id("named") permit (principal, action == Action::"dns.record.update", resource);
@id("another-action") permit (principal, action == Action::"dns.old", resource);
@id("no-permit") forbid (principal == Agent::"z", action, resource);"#;
    project.write("policies/ours.cedar", rules);
    let run = add(&project, &format!("{ADD_DNS} --json")).ok();
    let run = run.says("the rule `all` (policies/ours.cedar:1) already permits dns.record.update");
    let permit = |id, line, named| json!({ "id": id, "file": "policies/ours.cedar", "line": line, "names_it": named });
    assert_eq!(
        run.json()["permits"],
        json!([
            permit("all", 1, false),
            permit("policies/ours.cedar:2", 2, false),
            permit("named", 3, true)
        ])
    );
    let starter = run.json()["starter_rule"].to_string();
    assert!(starter.contains("@escalate") && !starter.contains("permit"), "{starter}");

    project.policy(r#"permit (principal, action == Action::"not.yet", resource);"#);
    add(&project, &ADD_DNS.replace("record.update", "new")).ok().says("cannot be named");
}

#[test]
fn a_setting_is_typed_as_the_handler_declares_it() {
    let project = project("http://127.0.0.1:9");
    let both = r#"zones = ["a.example", "b.example"]"#;
    let rooms = r#"rooms = { hall = ["light.a", "light.b"], den = ["light.c"] }"#;
    for (nth, (handler, settings, written)) in [
        ("powerdns-record", "zones=a.example,b.example", both),
        ("powerdns-record", "zones=a.example --setting zones=b.example", both),
        ("powerdns-record", r#"zones=["a.example","b.example"]"#, both),
        ("powerdns-record", "zones:=['a.example','b.example']", both),
        (
            "hass-light",
            "rooms.hall=light.a --setting rooms.den=light.c --setting rooms.hall=light.b",
            rooms,
        ),
        ("hass-light", r#"rooms={"hall":["light.a","light.b"],"den":["light.c"]}"#, rooms),
        (
            "stripe-refund",
            "currency=usd --setting max-amount=500",
            r#"currency = "usd", max_amount = 500"#,
        ),
    ]
    .into_iter()
    .enumerate()
    {
        let before = project.read(CONFIG);
        let line =
            format!("a.{nth} --handler {handler} --connection dns --setting {settings} --json");
        let pin = &add(&project, &line).ok().json()["digest"];
        let table = format!(
            "\n[actions.\"a.{nth}\"]\nconnection = \"dns\"\nsettings = {{ {written} }}\npin = {pin}\n"
        );
        assert_eq!(project.read(CONFIG), before + &table);
    }
}

#[test]
fn only_the_operator_makes_an_action_a_halt() {
    let project = project("http://127.0.0.1:9");
    let stop = "--handler hass-cover-stop --connection dns --setting rooms.hall=cover.hall";
    add(&project, &format!("one {stop}")).ok().says("`halt = true`");
    assert!(!project.read(CONFIG).contains("halt"));
    add(&project, &format!("two {stop} --halt")).ok();
    assert!(project.read(CONFIG).contains("halt = true"));
}

#[test]
fn a_mistake_gets_a_remedy_and_changes_nothing() {
    let project = project("http://127.0.0.1:9");
    project.run(&["connection", "add", "crm", "postgres://me@127.0.0.1:9/crm", "--no-auth"]).ok();
    add(&project, ADD_DNS).ok();
    project.policy(r#"permit (principal, action in Action::"dns.*", resource) when { context.params.ttl > 60 };"#);
    project.write("kv.wasm", fs::read(component("testing/hostile")).unwrap());
    let before = project.files();
    let refund = "a --handler stripe-refund --connection dns";
    for (line, remedy) in [
        (ADD_DNS, "writgate handler pin dns.record.update HANDLER"),
        (refund, "--setting currency=TEXT"),
        (&format!("{refund} --setting currency"), "--setting currency=usd"),
        (&format!("{refund} --setting curency=usd"), "did you mean `currency`"),
        (&format!("{refund} --setting currency=usd --setting currency=eur"), "given twice"),
        (&format!("{refund} --setting currency=usd --setting max_amount=1.5"), "max_amount=NUMBER"),
        (&format!("{refund} --setting currency=usd --agent nobody"), "writgate agent add nobody"),
        ("a --handler hass-light --connection dns --setting rooms=light.a", "rooms.NAME="),
        ("a --handler stripe-refnd --connection dns", "did you mean `stripe-refund`"),
        ("a --handler handlers/none --connection dns", "name the folder"),
        ("a --handler kv.wasm --connection git", "writgate connection add git URL"),
        ("a --handler kv.wasm --connection crm", "these are of that kind: dns"),
        ("a --handler customer-update --connection crm", "[connections.crm.statements."),
        ("a --handler stripe-charge --connection dns --halt", "only reads"),
        ("dns.kv --handler kv.wasm --connection dns", "narrow that first"),
    ] {
        add(&project, line).exits(2).says(remedy);
        assert!(project.files() == before, "{line} changed a file");
    }
}

#[test]
fn a_folder_is_built_and_is_added_only_if_it_passes_its_cases() {
    let project = project("http://127.0.0.1:9");
    project.run(&["handler", "new", "flag-set"]).ok();
    let line = "flag.set --handler flag-set --connection dns --setting environments=staging --json";
    let (file, declared) = ("flag-set/action.toml", project.read("flag-set/action.toml"));
    for (old, new, code, says) in [
        (
            "json = { percent",
            "json = { share",
            "handler-tests-failed",
            "the flag is set and read back",
        ),
        ("{{ flag.percent }}", "{{ flag.percent", "bad-handler", "action.toml"),
    ] {
        let before = project.write(file, declared.replace(old, new)).files();
        assert_eq!(add(&project, line).says(says).error()["code"], code);
        assert!(project.files() == before, "{code} changed a file");
    }

    let added = add(project.write(file, declared), line).ok().json();
    assert!(added["tests_passed"].as_u64() > Some(5), "{added}");
    let built = project.run(&["handler", "build", "flag-set", "--json"]).ok().json();
    assert_eq!(added["digest"], built["digest"]);
    project.policy(added["starter_rule"].as_str().unwrap()).run(&["check"]).ok();
}

#[test]
fn a_packed_file_is_tested_if_its_cases_stand_beside_it() {
    let project = project("http://127.0.0.1:9");
    project.run(&["connection", "add", "mail", "smtp://127.0.0.1:9", "--no-auth"]).ok();
    project.write("own/mail-send.wasm", fs::read(component("mail-send")).unwrap());
    let line =
        "--handler own/mail-send.wasm --connection mail --setting from=bot@example.com --json";
    add(&project, &format!("untested {line}")).ok().says("was not tested");
    for file in ["handler.toml", "cases.toml"] {
        project.write(&format!("own/{file}"), repository(&format!("handlers/mail-send/{file}")));
    }
    assert!(
        add(&project, &format!("tested {line}")).ok().json()["tests_passed"].as_u64() > Some(3)
    );
}

#[test]
fn a_name_gives_the_registered_version_or_else_the_shipped_handler() {
    let project = project("http://127.0.0.1:9");
    fs::remove_dir_all(project.path("registry")).unwrap();
    add(&project, ADD_DNS).ok();
    project.register(&component("testing/hostile"));
    add(&project, "kv.set --handler hostile@1.0.0 --connection dns").ok();
    project.run(&["check"]).ok();
}

/// Runs the commands of the page's first four steps as they stand, and then does what the rest says.
#[test]
fn getting_started_works_as_it_is_written() {
    let (project, target) = (Project::empty(), Target::start());
    let page = repository("docs/guides/getting-started.md")
        .replace("http://127.0.0.1:8081", &target.url());
    let steps = page.split_once("## Gate a DNS change").unwrap().1;
    let blocks = |language: &str| -> Vec<&str> {
        steps.split("```").filter_map(|block| block.strip_prefix(language)).collect()
    };
    assert_eq!(blocks("toml"), [""; 0]);
    let setup = blocks("sh\n").into_iter().take_while(|block| !block.contains("writgate serve"));
    let script = setup.collect::<String>().replace("mkdir gate && cd gate", "");
    let script =
        format!("writgate() {{ \"$WRITGATE\" \"$@\"; }}\n{script}\necho $BOT_KEY $OWNER_KEY");
    let mut shell = Command::new("sh");
    shell.args(["-ec", &script]).current_dir(project.path(".")).env_clear();
    shell.env("WRITGATE", env!("CARGO_BIN_EXE_writgate"));
    let printed = project.run_with_stdin(&mut shell, TOKEN).ok().stdout;
    let (bot, owner) = printed.lines().last().unwrap().split_once(' ').unwrap();
    let [starter, narrower] = blocks("cedar\n")[..] else { panic!("the page has other rules") };
    let unindented = |block: &str| block.trim().replace("\n   ", "\n");
    let policy = project.read("policies/rules.cedar");
    assert!(policy.contains(&unindented(starter)), "{policy}");

    project.edit_config(":8787", ":0").edit_config(":8788", ":0");
    let body = steps.split_once(" -d '").unwrap().1.split_once('\'').unwrap().0;
    let server = project.serve();
    let id = server.agent(bot).post("/v1/proposals", body).id();
    server.agent(bot).await_state(&id, "pending");
    server.person(owner).approve(&id);
    server.agent(bot).await_state(&id, "executed");
    drop(server);

    let permit = policy.split_once("@id(\"dns.record.update-needs").unwrap().0;
    project.write("policies/rules.cedar", format!("{permit}{narrower}"));
    let server = project.serve();
    for (name, state) in [("other.example.com", "executed"), ("www.example.com", "pending")] {
        let body = body.replace("test.example.com", name);
        let id = server.agent(bot).post("/v1/proposals", body).id();
        server.agent(bot).await_state(&id, state);
    }
}
