//! From Gitea's Swagger 2 description.

use reqwest::Method;

use super::*;
use crate::start::Gitea;

const APP: &str = "/repos/bot/app";
const BRANCH: &str = "dependabot/npm/web/lodash-4";
const READS: [&str; 6] = [
    "issueListIssues",
    "issueGetIssue",
    "repoListBranches",
    "repoGetBranch",
    "repoCheckCollaborator",
    "repoGetPullRequest",
];

fn at(path: &str) -> String {
    format!("{APP}{path}")
}

/// Issues 1 to 60 and the pull request 61, with one of everything that the writes need.
fn furnished() -> Gitea {
    let gitea = Gitea::start();
    let post = |path: &str, body: Value| {
        let reply = gitea.api.post(&at(path), body);
        assert!(reply.status < 300, "{path}: {}", reply.json);
    };
    let put = |path: &str| Reply::to(gitea.api.request(Method::PUT, &at(path)).json(&json!({})));
    ["ada", "grace"].into_iter().for_each(|name| gitea.add_user(name));
    put("/collaborators/grace").assert_status(204);
    put("/topics/old").assert_status(204);
    for file in ["README.md", "docs/old.md"] {
        post(&format!("/contents/{file}"), json!({ "content": "aGk=" }));
    }
    post("/contents/fix.txt", json!({ "content": "aGk=", "new_branch": "fix" }));
    for name in [BRANCH, "release/1", "draft"] {
        post("/branches", json!({ "new_branch_name": name }));
    }
    for number in 1..=60 {
        post("/issues", json!({ "title": format!("Issue {number}") }));
    }
    post("/pulls", json!({ "title": "Fix", "head": "fix", "base": "main" }));
    for name in ["bug", "stale", "typo"] {
        post("/labels", json!({ "name": name, "color": "#ee0701" }));
    }
    for body in ["First", "Second", "Third"] {
        post("/issues/1/comments", json!({ "body": body }));
    }
    post("/issues/7/labels", json!({ "labels": [1] }));
    post("/milestones", json!({ "title": "1.0" }));
    let edit = gitea.api.request(Method::PATCH, &at("/issues/10"));
    Reply::to(edit.json(&json!({ "milestone": 1 }))).assert_status(201);
    post("/tags", json!({ "tag_name": "v0", "target": "main" }));
    post("/actions/variables/REGION", json!({ "value": "eu" }));
    eventually("the pull request can be merged", || {
        gitea.api.get(&at("/pulls/61"))["mergeable"] == true
    });
    gitea
}

fn in_app(operation: &'static str, mut params: Value) -> Step {
    (params["owner"], params["repo"]) = ("bot".into(), "app".into());
    step(operation, params)
}

/// None needs another.
fn writes(gitea: &Gitea) -> Vec<Step> {
    let comments = gitea.api.get(&at("/issues/1/comments")).json;
    let (second, third) = (&comments[1]["id"], &comments[2]["id"]);
    let sha = gitea.api.get(&at("/contents/docs/old.md"))["sha"].clone();
    let text = "Größe & <b>\"{{ 1 }}\"";
    vec![
        in_app("repoMergePullRequest", json!({ "index": 61, "do": "squash" }))
            .ends("accepted")
            .leaves(&at("/pulls/61"), "/merged", true),
        in_app("issueCreateComment", json!({ "index": 2, "body": text })).leaves(
            &at("/issues/2/comments"),
            "/0/body",
            text,
        ),
        in_app("repoDeleteBranch", json!({ "branch": BRANCH })).leaves(
            &at(&format!("/branches/{BRANCH}")),
            "status",
            404,
        ),
        in_app("repoAddCollaborator", json!({ "collaborator": "ada", "permission": "admin" }))
            .leaves(&at("/collaborators/ada/permission"), "/permission", "admin"),
        in_app("repoDeleteCollaborator", json!({ "collaborator": "grace" })).leaves(
            &at("/collaborators/grace"),
            "status",
            404,
        ),
        in_app("issueCreateIssue", json!({ "title": "New", "labels": [1], "milestone": 1 }))
            .leaves(&at("/issues/62"), "/labels/0/name", "bug"),
        in_app("issueEditIssue", json!({ "index": 3, "state": "closed", "assignees": ["bot"] }))
            .leaves(&at("/issues/3"), "/state", "closed"),
        in_app("issueDelete", json!({ "index": 4 })).leaves(&at("/issues/4"), "status", 404),
        in_app("issueLockIssue", json!({ "index": 5 })).leaves(
            &at("/issues/5"),
            "/is_locked",
            true,
        ),
        in_app("issueAddLabel", json!({ "index": 6, "labels": ["bug"] })).leaves(
            &at("/issues/6"),
            "/labels/0/name",
            "bug",
        ),
        in_app("issueRemoveLabel", json!({ "index": 7, "id": 1 })).leaves(
            &at("/issues/7"),
            "/labels",
            json!([]),
        ),
        in_app("issueEditComment", json!({ "id": second, "body": "Edited" })).leaves(
            &at(&format!("/issues/comments/{second}")),
            "/body",
            "Edited",
        ),
        in_app("issueDeleteComment", json!({ "id": third })).leaves(
            &at(&format!("/issues/comments/{third}")),
            "status",
            404,
        ),
        in_app("issueCreateLabel", json!({ "name": "docs", "color": "#00AABB" })).leaves(
            &at("/labels/4"),
            "/color",
            "00aabb",
        ),
        in_app("issueDeleteLabel", json!({ "id": 2 })).leaves(&at("/labels/2"), "status", 404),
        in_app("issueEditMilestone", json!({ "id": "1", "description": "Soon" })).leaves(
            &at("/milestones/1"),
            "/description",
            "Soon",
        ),
        in_app("repoCreateBranch", json!({ "new_branch_name": "feature/a/b" })).leaves(
            &at("/branches/feature/a/b"),
            "status",
            200,
        ),
        in_app("repoRenameBranch", json!({ "branch": "draft", "name": "ready" })).leaves(
            &at("/branches/ready"),
            "status",
            200,
        ),
        in_app(
            "repoCreateFile",
            json!({ "filepath": "src/new.txt", "content": "bmV3", "branch": "release/1" }),
        )
        .leaves(&at("/contents/src/new.txt?ref=release/1"), "/content", "bmV3"),
        in_app("repoDeleteFile", json!({ "filepath": "docs/old.md", "sha": sha })).leaves(
            &at("/contents/docs/old.md"),
            "status",
            404,
        ),
        in_app(
            "repoCreateFile",
            json!({ "filepath": "src/more.txt", "content": "bmV3", "new_branch": "more" }),
        )
        .leaves(&at("/contents/src/more.txt?ref=more"), "/content", "bmV3"),
        in_app("issueEditIssue", json!({ "index": 10, "milestone": 0 })).leaves(
            &at("/issues/10"),
            "/milestone",
            Value::Null,
        ),
        // Gitea keeps the day, and not the time.
        in_app("issueEditIssue", json!({ "index": 11, "due_date": "2040-05-06T10:00:00Z" }))
            .ends("accepted")
            .leaves(&at("/issues/11"), "/due_date", "2040-05-06T23:59:59Z"),
        in_app("repoCreateRelease", json!({ "tag_name": "v0", "target_commitish": "fix" }))
            .ends("accepted")
            .leaves(&at("/releases/tags/v0"), "status", 200),
        in_app("repoCreateRelease", json!({ "tag_name": "v1", "name": "One" })).leaves(
            &at("/releases/tags/v1"),
            "/name",
            "One",
        ),
        in_app("repoEdit", json!({ "description": "An app", "has_wiki": false })).leaves(
            APP,
            "/description",
            "An app",
        ),
        in_app("repoDeleteTopic", json!({ "topic": "old" })).leaves(
            &at("/topics"),
            "/topics",
            json!([]),
        ),
        in_app("updateRepoVariable", json!({ "variablename": "REGION", "value": "us" })).leaves(
            &at("/actions/variables/REGION"),
            "/data",
            "us",
        ),
        in_app("userCurrentPutStar", json!({})).leaves("/user/starred/bot/app", "status", 204),
        step("createCurrentUserRepo", json!({ "name": "second", "private": true })).leaves(
            "/repos/bot/second",
            "/private",
            true,
        ),
        in_app("pinIssue", json!({ "index": 8 })).ends("accepted").leaves(
            &at("/issues/8"),
            "/pin_order",
            1,
        ),
    ]
}

/// They follow the writes, and change nothing.
fn refused() -> Vec<Step> {
    vec![
        in_app("repoMergePullRequest", json!({ "index": 61, "do": "merge" }))
            .ends("denied")
            .leaves(&at("/pulls/61"), "/merged", true),
        in_app("repoDeleteBranch", json!({ "branch": "no/such" })).ends("denied").leaves(
            &at("/branches/no/such"),
            "status",
            404,
        ),
        in_app("repoDeleteBranch", json!({ "branch": "main" })).ends("failed").leaves(
            &at("/branches/main"),
            "status",
            200,
        ),
        in_app("issueEditIssue", json!({ "index": 12 })).ends("denied").leaves(
            &at("/issues/12"),
            "/title",
            "Issue 12",
        ),
        // Gitea answers 200, and passes over a label that it does not know.
        in_app("issueAddLabel", json!({ "index": 9, "labels": ["nonesuch"] }))
            .ends("failed")
            .leaves(&at("/issues/9"), "/labels", json!([])),
    ]
}

#[test]
fn imported_actions_end_as_gitea_shows_and_a_liar_is_not_believed() {
    let (gitea, project) = (furnished(), Project::new());
    let api = Api::new(&gitea.url, Some(&gitea.full_token));
    let liar = liar(move |path| api.get(path));
    project.connection("real", &gitea.url).credential("real_token", &gitea.full_token);
    project.connection("liar", &liar.url());
    let (writes, refused) = (writes(&gitea), refused());
    let chosen = [vec!["../../swagger.v1.json"], operations(&[&writes]), READS.into()];
    import(&project, &chosen.concat(), "");
    let (key, server) = (project.agent("bot"), project.permit_all().serve());
    let bot = server.agent(&key);

    let read = |operation, params| answer(&bot, operation, in_app(operation, params).params);
    // Gitea gives at most 50 in a page.
    let issues = read("issueListIssues", json!({ "type": "issues" }));
    assert_eq!(issues["items"].as_array().unwrap().len(), 60);
    assert_eq!(issues["items"][59]["title"], "Issue 1");
    assert_eq!(read("issueGetIssue", json!({ "index": 7 }))["labels"][0]["name"], "bug");
    assert_eq!(read("repoListBranches", json!({}))["items"].as_array().unwrap().len(), 5);
    assert_eq!(read("repoGetBranch", json!({ "branch": BRANCH }))["name"], BRANCH);
    for (name, exists) in [("grace", true), ("ada", false)] {
        assert_eq!(
            read("repoCheckCollaborator", json!({ "collaborator": name }))["exists"],
            exists
        );
    }
    let params = json!({ "owner": "bot", "repo": "nonesuch", "collaborator": "ada" });
    bot.propose(&action("real", "repoCheckCollaborator"), params).assert_code("target-not-found");
    assert_eq!(read("repoGetPullRequest", json!({ "index": 61 }))["title"], "Fix");

    assert_no_lie_is_believed(&bot, &liar, &writes);
    assert_outcomes(&bot, &writes, |path| gitea.api.get(path));
    assert_outcomes(&bot, &refused, |path| gitea.api.get(path));
}
