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
    assert!(tools[0]["description"].as_str().unwrap().len() <= 1024);
    assert!(!tools.to_string().contains("refund"));

    assert_eq!(server.agent(&idle).get("/v1/actions")["actions"], json!([]));
    assert!(!server.agent(&idle).tools().to_string().contains(r#""enum":[]"#));
}

#[test]
fn two_hundred_actions_keep_their_own_choices_in_a_short_list() {
    let (project, target) = (Project::new(), Target::start());
    project.with_refunds(&target).connection("dns", &target.url()).permit_all();
    for number in 0..199 {
        let lines =
            format!("connection = \"dns\"\nsettings = {{ zones = [\"z{number}.example\"] }}");
        project.action(&format!("dns.z{number}.update"), "powerdns-record", &lines);
    }
    let (bot, server) = (project.agent("bot"), project.serve());
    let tools = server.agent(&bot).tools();
    let properties = &tools[0]["inputSchema"]["properties"];
    assert_eq!(properties["action"]["enum"].as_array().unwrap().len(), 200);
    let dns = &properties["params"]["anyOf"][1];
    assert_eq!(dns["properties"]["ttl"]["minimum"], 60);
    assert_eq!(dns["properties"]["zone"].get("enum"), None);
    for number in 0..199 {
        let choices =
            format!("For dns.z{number}.update: `zone` is one of [\"z{number}.example\"].");
        assert!(dns["description"].as_str().unwrap().contains(&choices), "{dns}");
    }
    let bytes = tools.to_string().len();
    println!("the list has {bytes} bytes");
    assert!(bytes < 32_000);
}
