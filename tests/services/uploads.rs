//! A multipart upload, a placeholder and a branch with slashes, against Gitea.

use crate::{
    harness::*,
    start::{Gitea, PASSWORD},
};

#[test]
fn a_file_is_attached_to_a_new_issue_and_a_branch_with_slashes_is_deleted() {
    let (gitea, project) = (Gitea::start(), Project::new());
    gitea.api.post("/user/repos", json!({ "name": "web", "auto_init": true })).assert_status(201);
    project.credential("password", PASSWORD).config(&format!(
        "[connections.forge]\nkind = \"http\"\nurl = \"{}/repos/bot/web\"\n\
         auth = {{ kind = \"basic\", username = \"bot\", credential = \"password\" }}",
        gitea.url
    ));
    project.action("script.run", "testing/scripted", "connection = \"forge\"");
    let (key, server) = (project.agent("bot"), project.permit_all().serve());
    let run = |writes: Value| {
        let script = json!({ "writes": writes }).to_string();
        server.agent(&key).propose("script.run", json!({ "script": script }))
    };

    let data = Vec::from_iter(0..=u8::MAX);
    let file = json!({ "name": "attachment", "file": "größe.zip", "type": "application/zip", "data": data });
    let number = json!({ "segment": 1, "pointer": "/number", "pattern": "[0-9]{1,19}" });
    run(json!([
        { "method": "POST", "path": ["issues"], "type": "application/json", "body": r#"{"title":"Crash"}"# },
        { "method": "POST", "path": ["issues", "", "assets"], "parts": [file], "fill": [number] },
    ]))
    .assert_state("accepted");
    let asset = &gitea.api.get("/repos/bot/web/issues/1/assets").json[0];
    assert_eq!(asset["name"], "größe.zip");
    let site = Api::new(gitea.url.trim_end_matches("/api/v1"), None);
    let path = format!("/attachments/{}", asset["uuid"].as_str().unwrap());
    assert_eq!(site.request(reqwest::Method::GET, &path).send().unwrap().bytes().unwrap(), data);

    let branch = "dependabot/npm/web/lodash-4";
    gitea
        .api
        .post("/repos/bot/web/branches", json!({ "new_branch_name": branch }))
        .assert_status(201);
    let shown = || gitea.api.get(&format!("/repos/bot/web/branches/{branch}")).status;
    assert_eq!(shown(), 200);
    run(json!([{ "method": "DELETE", "path": ["branches", branch] }])).assert_state("accepted");
    assert_eq!(shown(), 404);
}
