//! `handler import`, and what the handlers that it writes do at a target.

mod evidence;
mod running;
mod trial;

use crate::harness::*;

const SHOP: &str = include_str!("shop.yaml");

fn shop() -> Project {
    let project = Project::new();
    project.write("api.yaml", SHOP);
    project
}

fn forge() -> Project {
    let project = Project::new();
    project.write("api.yaml", include_str!("forge.yaml"));
    project
}

fn import(project: &Project, arguments: &str) -> Run {
    let arguments = Vec::from_iter(arguments.split_whitespace());
    project.run(&[&["handler", "import", "api.yaml"], &arguments[..]].concat())
}

#[test]
fn the_list_says_how_sure_each_outcome_can_be() {
    let project = shop();
    let listed = import(&project, "--list --json").ok().json();
    assert_eq!(listed["base_path"], "/v2");
    let operations = listed["operations"].as_array().unwrap();
    let ids = |outcome: Value| {
        let alike = operations.iter().filter(|it| it["outcome"] == outcome);
        Vec::from_iter(alike.map(|it| it["id"].as_str().unwrap())).join(" ")
    };
    assert_eq!(ids("read".into()), "listProducts getProduct listStaff getInbox getCustomer");
    assert_eq!(
        ids("executed".into()),
        "createProduct updateProduct deleteProduct archiveProduct addStaff removeStaff \
         updateCustomer deleteCustomer"
    );
    // The inbox is there whether or not it was marked, so no check of it could fail.
    assert_eq!(
        ids("accepted".into()),
        "uploadPhoto removeAllStaff markInboxRead createHook cancelJob post-ping"
    );
    assert_eq!(ids(Value::Null), "startImport");
    let one = |id: &str| operations.iter().find(|it| it["id"] == id).unwrap();
    assert!(one("startImport")["why"].as_str().unwrap().contains("leads out of the description"));
    assert_eq!(one("createHook")["narrow"], json!(["target"]));
    assert_eq!(
        (&one("createHook")["method"], &one("createHook")["path"]),
        (&json!("POST"), &json!("/hooks"))
    );
    import(&project, "--list").ok().prints("POST /hooks  (narrow: target)");
    assert!(!project.path("handlers/create-hook").exists());
}

#[test]
fn every_handler_builds_and_passes_its_cases_unedited() {
    let project = shop();
    for (project, choice, skipped) in [(&project, "target", 1), (&forge(), "url", 0)] {
        let options = format!("--all --json --out all --choice {choice}");
        let written = import(project, &options).ok().json();
        let handlers = written["handlers"].as_array().unwrap();
        let created = Vec::from_iter(handlers.iter().filter(|it| it["state"] == "created"));
        assert_eq!(created.len(), handlers.len() - skipped);
        for handler in created {
            let folder = handler["folder"].as_str().unwrap();
            project.run(&["handler", "build", folder]).ok();
            project.run(&["handler", "test", folder]).ok();
        }
    }
    let inspected = project.run(&["handler", "inspect", "all/create-product/create-product.wasm"]);
    inspected.ok().prints("What (at)buyers see.").prints("80");
}

#[test]
fn the_report_names_the_fields_that_an_answer_has_no_room_for() {
    let texts = |count| {
        Value::from_iter((1..=count).map(|n| (format!("field{n}"), json!({ "type": "string" }))))
    };
    let mut fields = texts(25);
    fields["spec"] = json!({ "type": "object", "properties": texts(13) });
    let schema = json!({ "type": "object", "properties": fields });
    let replies = json!({ "200": { "content": { "application/json": { "schema": schema } } } });
    let paths = json!({ "/thing": { "get": { "operationId": "getThing", "responses": replies } } });
    let project = Project::new();
    project.write("api.yaml", json!({ "openapi": "3.0.0", "paths": paths }).to_string());
    import(&project, "getThing").ok().prints("no room for field24, field25, spec.field13. ");
    let listed = import(&project, "--list --json").ok().json();
    assert_eq!(listed["operations"][0]["left_out"], json!(["field24", "field25", "spec.field13"]));
}

#[test]
fn operations_are_chosen_by_id_tag_or_request_as_people_write_them() {
    let project = shop();
    let chosen = |name: &str| {
        let run = project.run(&["--json", "handler", "import", "api.yaml", "--list", name]);
        let listed = run.ok().json()["operations"].as_array().unwrap().clone();
        Vec::from_iter(listed.iter().map(|it| it["id"].as_str().unwrap().to_owned())).join(" ")
    };
    for name in ["deleteProduct", "delete-product", "delete /v2/shops/:a/products/{id}"] {
        assert_eq!(chosen(name), "deleteProduct");
    }
    assert_eq!(
        chosen("Products"),
        "listProducts createProduct getProduct updateProduct deleteProduct"
    );
    import(&project, "deleteProdcut").exits(2).says("did you mean `deleteProduct`");
    import(&project, "startImport").exits(2).prints("bundle it into one file");
    import(&project, "updateProduct --fields titel").exits(2).says("did you mean `title`");
    import(&project, "updateProduct --fix size=XXL").exits(2).prints("it is one of S, M, X L");
    import(&project, "updateProduct --fix shop=a/b").exits(2).prints("must be one segment");
    assert!(!project.path("handlers/update-product").exists());
    for (text, why) in [("<html>", "web page"), ("{\"a\": ", "not valid JSON"), ("a: 1", "neither")]
    {
        project.write("api.yaml", text);
        import(&project, "--list").exits(2).says(why);
    }
}

#[test]
fn a_url_or_a_secret_is_left_out_or_stops_the_build_until_it_is_narrowed() {
    let project = shop();
    import(&project, "createHook").ok().prints("--fix target=VALUE");
    assert!(!project.read("handlers/create-hook/wit/action.wit").contains("signing-key"));
    let build = || project.run(&["handler", "build", "handlers/create-hook"]);
    build().exits(2).says("must be narrowed first");
    import(&project, "createHook --fix target=https://ci.example/{{x}}").ok();
    build().ok();
    project.run(&["handler", "test", "handlers/create-hook"]).ok();
    import(&project, "createHook --fields signing_key").ok().prints("narrow signing_key");
    build().exits(2).says("it holds a secret");
}

#[test]
fn the_next_command_has_the_settings_that_the_handler_needs() {
    let project = shop();
    import(&project, "updateProduct --setting shop --choice sku")
        .ok()
        .says("--connection NAME --setting shop=VALUE --setting sku=A,B\n");
    import(&project, "createHook").ok();
    import(&project, "createHook --choice target").ok().says("NAME --setting target=A,B\n");
}

#[test]
fn importing_again_shows_the_difference_keeps_the_options_and_overwrites_no_edit() {
    let (project, wit) = (shop(), "handlers/update-product/wit/action.wit");
    import(&project, "updateProduct --fix shop=acme").ok().says("whose URL ends in /v2");
    import(&project, "updateProduct").ok().prints("Unchanged");

    project.write("api.yaml", SHOP.replace("maxLength: 80", "maxLength: 90"));
    import(&project, "updateProduct").ok().prints("+    /// @min-length(1) @max-length(90)");
    assert!(project.read(wit).contains("@max-length(90)"));
    assert!(
        project
            .read("handlers/update-product/handler.toml")
            .contains("PATCH /shops/acme/products/*")
    );

    let edited = project.read(wit).replace("@max-length(90)", "@max-length(40)");
    project.write(wit, &edited);
    import(&project, "updateProduct").ok().prints("Unchanged");
    let action = project.read("handlers/update-product/action.toml");
    project.write("api.yaml", SHOP.replace("notify:", "announce:"));
    import(&project, "updateProduct").exits(1).prints("+    announce: option<bool>,").says("edits");
    assert_eq!(
        (project.read(wit), project.read("handlers/update-product/action.toml")),
        (edited, action)
    );

    // The agent must not get the field because the API has renamed it.
    project
        .write("api.yaml", SHOP.replace("{shop}", "{store}").replace("name: shop", "name: store"));
    import(&project, "updateProduct").exits(2).prints("imported with `shop` narrowed");

    project.write("api.yaml", SHOP).write("handlers/get-inbox/action.toml", "# Mine\n");
    import(&project, "getInbox").exits(1);
    assert_eq!(project.read("handlers/get-inbox/action.toml"), "# Mine\n");
}

#[test]
fn a_description_is_fetched_through_a_connection_whose_credential_stays_under_its_url() {
    let (project, target) = (Project::new(), Target::start());
    target.accept_any().route("GET /*", |_| Response::new(200, SHOP));
    target.route("GET /v2/echo", |request| Response::new(200, request.credential().unwrap()));
    project.connection("shop", &format!("{}/v2", target.url()));
    let fetch = |path| project.run(&["handler", "import", "--connection", "shop", path, "--list"]);
    fetch("/openapi.yaml").ok().prints("createProduct");
    fetch("../openapi.yaml").ok().prints("createProduct");
    let seen = Vec::from_iter(
        target.requests().into_iter().map(|it| (it.path.clone(), it.credential().is_some())),
    );
    assert_eq!(seen, [("/v2/openapi.yaml".into(), true), ("/openapi.yaml".into(), false)]);
    fetch("/a/../../openapi.yaml").exits(1);
    assert_eq!(target.requests().len(), 2);
    assert!(!fetch("echo").exits(1).to_string().contains(TOKEN));
}
