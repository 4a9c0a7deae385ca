//! What an agent is told of its actions, in the tool list and in `GET /v1/actions`.

use crate::harness::*;

#[test]
fn an_agent_learns_its_own_actions_with_bounds_choices_and_limits() {
    let (project, target) = (Project::new(), Target::start());
    project.with_dns(&target).with_refunds(&target).with_home(&target);
    let (bot, idle) = (project.agent("bot"), project.agent("idle"));
    project.policy(&format!(
        r#"permit (principal == Agent::"bot", action in [Action::"{DNS}", Action::"{LIGHT_SET}", Action::"{COVER_STOP}"], resource);"#
    ));
    project.config("[[limits]]\nname = \"calm\"\nactions = [\"home.*\"]\nper = \"target\"\nmax = 4\nwindow = \"2m\"");
    let server = project.serve();

    let listed = server.agent(&bot).get("/v1/actions").assert_status(200);
    let actions = listed["actions"].as_array().unwrap();
    let kinds: Vec<_> = actions
        .iter()
        .map(|action| json!([action["name"], action["kind"], action["limits"][0]["name"]]))
        .collect();
    assert_eq!(
        json!(kinds),
        json!([[DNS, "set", null], [COVER_STOP, "halt", null], [LIGHT_SET, "set", "calm"]])
    );
    let dns = &actions[0]["params"]["properties"];
    assert_eq!(
        (&dns["zone"]["enum"], &dns["ttl"]["minimum"]),
        (&json!(["example.com"]), &json!(60))
    );

    let tools = server.agent(&bot).tools();
    assert_eq!(
        json!([tools[0]["name"], tools[1]["name"], tools[2]]),
        json!(["propose_action", "check_proposal", null])
    );
    let input = &tools[0]["inputSchema"];
    let keywords: Vec<_> = input.as_object().unwrap().keys().collect();
    assert_eq!(keywords, ["type", "properties", "required"], "no union at the top");
    assert_eq!(input["properties"]["action"]["enum"], json!([DNS, COVER_STOP, LIGHT_SET]));
    for (index, action) in actions.iter().enumerate() {
        let variant = &input["properties"]["params"]["anyOf"][index];
        assert_eq!(variant["properties"], action["params"]["properties"]);
        for words in [&action["name"], &action["description"], &action["limits"][0]["description"]]
        {
            let words = words.as_str().unwrap_or_default().trim_end_matches('.');
            assert!(variant["description"].as_str().unwrap().contains(words), "{variant}");
        }
    }
    let in_words = tools[0]["description"].as_str().unwrap();
    assert!(in_words.contains("- `ttl` (integer, 60 to 604800) How long"), "{in_words}");
    assert!(!tools.to_string().contains("refund"));

    let found = server.agent(&bot).call_tool("check_proposal", json!({ "find": "refund" }));
    assert_eq!(found["structuredContent"]["actions"], json!([]), "it finds only its own");
    assert_eq!(server.agent(&idle).get("/v1/actions")["actions"], json!([]));
    assert!(!server.agent(&idle).tools().to_string().contains(r#""enum":[]"#));
}

#[test]
fn forty_actions_keep_their_own_choices_in_a_short_list() {
    let (project, target) = (Project::new(), Target::start());
    project.with_refunds(&target).connection("dns", &target.url()).permit_all();
    for number in 0..39 {
        let lines =
            format!("connection = \"dns\"\nsettings = {{ zones = [\"z{number}.example\"] }}");
        project.action(&format!("dns.z{number}.update"), "powerdns-record", &lines);
    }
    let (bot, server) = (project.agent("bot"), project.serve());
    let tools = server.agent(&bot).tools();
    let properties = &tools[0]["inputSchema"]["properties"];
    assert_eq!(properties["action"]["enum"].as_array().unwrap().len(), 40);
    let dns = &properties["params"]["anyOf"][1];
    assert_eq!(dns["properties"]["ttl"]["minimum"], 60);
    assert_eq!(dns["properties"]["zone"].get("enum"), None);
    for number in 0..39 {
        let choices =
            format!("For dns.z{number}.update: `zone` is one of [\"z{number}.example\"].");
        assert!(dns["description"].as_str().unwrap().contains(&choices), "{dns}");
        assert!(tools[0]["description"].as_str().unwrap().contains(&choices), "{tools}");
    }
    let bytes = tools.to_string().len();
    println!("the list has {bytes} bytes");
    assert!(bytes < 16_000);
}

#[test]
fn among_five_hundred_actions_a_few_words_find_the_right_one_with_its_schema() {
    let (project, target) = (Project::new(), Target::start());
    project.with_twelve_actions(&target).with_zones(488).permit_all();
    let (bot, server) = (project.agent("bot"), project.serve());
    let bot = server.agent(&bot);
    let tools = bot.tools();
    assert!(tools.to_string().len() < 9000, "{tools}");
    let description = tools[0]["description"].as_str().unwrap();
    assert!(description.find("`find`").is_some_and(|at| at < 1000), "{description}");
    assert!(description.contains("zones.* (488)") && description.contains(REFUND));

    let all = bot.get("/v1/actions");
    let find = |arguments: Value| bot.call_tool("check_proposal", arguments);
    for (words, name) in [
        ("refund a payment", REFUND),
        ("Turn the lights off in the hall", LIGHT_SET),
        ("scaling deployments", "cloud.deployment.scale"),
        ("open a new ticket", "ticket.create"),
        ("close an issue", "ticket.transition"),
        ("delete a DNS record", "dns.record.remove"),
        ("set a record in shop417.example", "zones.shop417.update"),
        ("zones.shop7.update", "zones.shop7.update"),
    ] {
        // Models fill in the fields that they do not need.
        let result = find(json!({ "find": words, "proposal_id": "", "wait_seconds": 0 }));
        let (best, listed) = (&result["structuredContent"]["actions"][0], &all["actions"]);
        assert_eq!(best["name"], name, "{words}: {}", result["content"][0]["text"]);
        assert!(listed.as_array().unwrap().contains(best), "{best}");
        assert!(result["content"][0]["text"].as_str().unwrap().contains(&best.to_string()));
        assert!(result["isError"] == false && result["structuredContent"].to_string().len() < 8000);
        assert_eq!(&bot.get(&format!("/v1/actions?q={words}"))["actions"][0], best);
    }
    for words in ["bake bread", "ü\u{0}İẞ", &"x ".repeat(20_000)] {
        assert!(find(json!({ "query": words })).to_string().contains("NO ACTION FOUND"));
    }
    assert_eq!(find(json!({ "find": "" }))["structuredContent"]["code"], "invalid-request");
    assert_eq!(bot.get("/v1/proposals")["proposals"], json!([]));
    assert_eq!(target.requests(), []);
}

#[test]
fn names_that_share_no_beginning_are_cut_off_and_counted() {
    let (project, target) = (Project::new(), Target::start());
    project.with_dns(&target).with_zones(499).permit_all();
    project.write("writgate.toml", project.read("writgate.toml").replace("\"zones.shop", "\"shop"));
    let (bot, server) = (project.agent("bot"), project.serve());
    let tools = server.agent(&bot).tools();
    let description = tools[0]["description"].as_str().unwrap();
    let left_out = 500 - description.matches(".update").count();
    assert!(description.ends_with(&format!("and {left_out} more.")), "{description}");
    assert!(tools.to_string().len() < 9000, "{tools}");
}
