//! `issue-create` and `issue-transition` against Gitea.

use crate::{
    harness::*,
    start::{Gitea, PASSWORD},
};

#[test]
fn an_issue_is_opened_closed_with_a_comment_and_reopened() {
    let (gitea, project) = (Gitea::start(), Project::new());
    let label = json!({ "name": "Bug", "color": "#ee0701" });
    gitea.api.post("/repos/bot/app/labels", label).assert_status(201);
    // One action logs in with a token and the other with a password.
    project.credential("token", &gitea.token).credential("password", PASSWORD);
    for (action, handler, auth) in [
        (
            "ticket.create",
            "issue-create",
            r#"kind = "header", name = "Authorization", prefix = "token ", credential = "token""#,
        ),
        (
            "ticket.transition",
            "issue-transition",
            r#"kind = "basic", username = "bot", credential = "password""#,
        ),
    ] {
        project.config(&format!(
            "[connections.{handler}]\nkind = \"http\"\nurl = \"{}\"\nauth = {{ {auth} }}",
            gitea.url
        ));
        let repositories = r#"settings.repositories = ["bot/app", "bot/gone"]"#;
        project.action(action, handler, &format!("connection = \"{handler}\"\n{repositories}"));
    }
    let owner = project.person("owner", &[]);
    let (key, server) = (project.agent("bot"), project.permit_all().serve());
    let bot = server.agent(&key);
    let create = |repository: &str, title: &str, labels: &[&str]| {
        let params = json!({ "repository": repository, "title": title, "body": "Seen twice", "labels": labels });
        bot.propose("ticket.create", params)
    };
    let transition = |number: u32, state: &str, comment: Option<&str>| {
        let params = json!({ "repository": "bot/app", "number": number, "state": state, "comment": comment });
        bot.propose("ticket.transition", params)
    };
    let issue = || gitea.api.get("/repos/bot/app/issues/1").assert_status(200);

    let title = "Crash on \"größe\" & <b>";
    let opened = create("bot/app", title, &["bug"]).assert_state("executed");
    assert_eq!(opened["observed"]["number"], 1);
    assert_eq!((&issue()["title"], &issue()["labels"][0]["name"]), (&json!(title), &json!("Bug")));
    assert!(issue()["body"].as_str().unwrap().contains(&opened.id()));
    assert_eq!(create("bot/app", title, &["bug"]).id(), opened.id());
    create("bot/app", "Another", &["nonesuch"]).assert_state("denied");
    create("bot/gone", "Another", &[]).assert_code("repository-not-found");
    let all = gitea.api.get("/repos/bot/app/issues?state=all");
    assert_eq!(all.json.as_array().unwrap().len(), 1);

    transition(1, "closed", Some("Fixed")).assert_state("executed");
    assert_eq!(issue()["state"], "closed");
    transition(1, "closed", Some("Fixed")).assert_code("already-in-state");
    transition(1, "open", None).assert_state("executed");
    assert_eq!((&issue()["state"], &issue()["comments"]), (&json!("open"), &json!(1)));
    transition(2, "closed", None).assert_code("issue-not-found");

    // Gitea counts most letters beyond Latin-1 twice, and cuts off what passes 255.
    create("bot/app", &"я".repeat(149), &[]).assert_state("denied").assert_code("invalid-title");
    for title in ["я".repeat(127) + "!", "字".repeat(127), "é".repeat(255)] {
        create("bot/app", &title, &[]).assert_state("executed");
    }
    let other = json!({ "owner": "bot", "repo": "app", "index": 2 });
    gitea.api.post("/repos/bot/app/issues/1/dependencies", other).assert_status(201);
    transition(1, "closed", Some("Fixed")).assert_state("denied").assert_code("issue-blocked");
    transition(2, "closed", None).assert_state("executed");
    server.person(&owner).take_back(&transition(1, "closed", None));
    assert_eq!(issue()["state"], "open");

    for name in ["priority/high", "priority/low"] {
        let label = json!({ "name": name, "color": "#ee0701", "exclusive": true });
        gitea.api.post("/repos/bot/app/labels", label).assert_status(201);
    }
    create("bot/app", "Both", &["priority/high", "priority/low"]).assert_code("exclusive-labels");
}
