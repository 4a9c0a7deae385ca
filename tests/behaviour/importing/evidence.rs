//! An imported write is `executed` only where a read shows all that was asked for.

use super::{forge, import, trial::Trial};
use crate::harness::*;

fn trial(operation: &str, options: &str, settings: &str) -> Trial {
    Trial::start(forge(), operation, options, settings, Project::permit_all)
}

trait Says {
    fn says(self, text: &str) -> Self;
}

impl Says for Reply {
    #[track_caller]
    fn says(self, text: &str) -> Self {
        assert!(self["message"].as_str().unwrap().contains(text), "{}", self.text);
        self
    }
}

fn change(fields: Value) -> Response {
    Response::json(json!({ "change": fields }))
}

fn missing() -> Response {
    Response::error(404, "no")
}

fn empty() -> Response {
    Response::new(204, "")
}

fn named(names: &[&str]) -> Response {
    Response::json(Value::from_iter(names.iter().map(|name| json!({ "name": name }))))
}

/// Every change has this newest commit, and whether it is merged is the trial's to say.
fn set_head(trial: &Trial, sha: &'static str) {
    for number in 1..=9 {
        let head = move |_: &Request| change(json!({ "head": { "sha": sha } }));
        trial.target.route(&format!("GET /changes/{number}"), head);
    }
}

#[test]
fn a_required_field_that_no_read_shows_is_never_confirmed_whoever_gives_it() {
    for (options, settings, given) in [
        ("", "", json!({ "style": "squash" })),
        ("--fix style=squash", "", json!({})),
        ("--setting style", "settings.style = \"squash\"", json!({})),
    ] {
        let trial = trial("merge", options, settings);
        set_head(&trial, "a1");
        let merge = |number: u8, before, after| {
            let mut params = given.clone();
            params["number"] = number.into();
            trial.propose(params, before, after)
        };
        merge(1, missing(), empty()).assert_state("accepted").says("no read shows `style`");
        merge(2, missing(), missing()).assert_state("unconfirmed");
        // Someone else may have merged it meanwhile, in another style.
        for (number, fault) in
            [(3, Fault::DropAfter), (4, Fault::StatusAfter(409)), (5, Fault::StatusAfter(405))]
        {
            trial.target.on_next_write(fault);
            merge(number, missing(), empty()).assert_state("unconfirmed");
        }
        merge(6, empty(), empty()).says("\"Merge a change\" has already been done for changes/6");
    }
    import(&forge(), "merge").ok().prints("it ends `accepted`, since no read shows `style`");
}

#[test]
fn a_commit_after_the_proposal_of_a_merge_is_drift() {
    let trial = Trial::start(forge(), "merge", "", "", |it| it.permit_all().escalate_all());
    set_head(&trial, "a1");
    let id = trial.propose(json!({ "number": 1, "style": "plain" }), missing(), empty()).id();
    assert_eq!(trial.person.show(&id)["facts"]["head_commit"], "a1");
    set_head(&trial, "b2");
    trial.person.approve(&id);
    trial.agent.await_state(&id, "denied").assert_code("drift");
    assert!(trial.target.writes().is_empty());
}

#[test]
fn a_creation_with_a_field_that_is_not_shown_or_only_echoed_is_accepted() {
    let trial = trial("openChange", "", "");
    trial.reply_with(json!({ "change": { "number": 5 }, "job": "j" }));
    let shown = json!({
        "number": 5, "title": "A", "draft": true, "start_commitish": "main", "head": { "ref": "fix" },
        "kind": { "value": "fix", "label": "A fix" },
    });
    let open = |name: &str, value: Value| {
        trial.propose(json!({ "title": "A", name: value }), missing(), change(shown.clone()))
    };
    open("head", "fix".into()).assert_state("executed");
    open("kind", "fix".into()).assert_state("executed");
    open("notify", true.into()).assert_state("accepted").says("no read shows `notify`");
    open("draft", true.into()).assert_state("accepted");
    open("start_commitish", "main".into()).assert_state("accepted");
    open("head", "ada:fix".into()).assert_state("accepted");
    open("head", "other".into()).assert_state("unconfirmed");
}

#[test]
fn a_deletion_with_a_field_that_is_not_shown_is_accepted() {
    let trial = trial("deleteFile", "", "");
    let there = || Response::json(json!({ "sha": "a1" }));
    let delete = |path: &str, mut params: Value, after| {
        (params["path"], params["sha"]) = (path.into(), "a1".into());
        trial.propose(params, there(), after)
    };
    delete("a", json!({}), missing()).assert_state("executed");
    delete("b", json!({ "message": "Drop it" }), missing()).assert_state("accepted");
    delete("c", json!({ "new_branch": "tidy" }), there()).assert_state("accepted");
    let params = json!({ "path": "d/e", "sha": "a1" });
    trial.propose(params, missing(), missing()).says("There is no file d/e");
}

#[test]
fn labels_are_compared_with_their_case() {
    let trial = trial("addLabels", "", "");
    set_head(&trial, "a1");
    let add = |number: u8, before: &[&str], after: &[&str]| {
        trial.propose(json!({ "number": number, "labels": ["Bug"] }), named(before), named(after))
    };
    add(1, &["bug"], &["bug", "Bug"]).assert_state("executed");
    add(2, &["bug"], &["bug"]).assert_state("failed");
    add(3, &[], &["bug"]).assert_state("unconfirmed");
    add(4, &["Bug"], &["Bug"]).assert_code("already-exists");
}

#[test]
fn nothing_is_said_not_to_exist_in_a_thing_that_is_missing() {
    let trial = trial("isMerged", "", "");
    trial.target.route("GET /changes/1", |_| change(json!({})));
    let ask = |number: u8| trial.propose(json!({ "number": number }), missing(), missing());
    assert_eq!(ask(1).assert_state("executed")["observed"]["exists"], false);
    ask(2).assert_state("failed").assert_code("target-not-found");
}

#[test]
fn an_edit_with_no_field_is_refused_and_an_empty_put_may_only_create() {
    let edit = trial("editChange", "", "");
    for params in [json!({ "number": 1 }), json!({ "number": 2, "clear": [] })] {
        edit.propose(params, change(json!({})), empty()).assert_code("nothing-to-change");
    }
    let unread = trial("editHook", "--choice url", "settings.url = [\"https://a.example\"]");
    unread.propose(json!({ "id": "h" }), empty(), empty()).assert_code("nothing-to-change");
    assert!(edit.target.writes().is_empty() && unread.target.writes().is_empty());

    let (put, team) = (trial("putTeam", "", ""), || Response::json(json!({})));
    put.propose(json!({ "id": "a" }), team(), team()).assert_code("nothing-to-change");
    put.propose(json!({ "id": "b" }), missing(), team()).assert_state("executed");

    import(&forge(), "editHook").ok().prints("It builds once you narrow url");
    import(&forge(), "editChange --fields=").exits(2).prints("an edit with no field");
}

#[test]
fn the_id_zero_reads_as_none_and_a_day_without_its_time_is_accepted() {
    let trial = trial("editChange", "", "");
    let old = json!({ "milestone": { "id": 3 }, "due_date": "2030-01-01T23:59:59Z" });
    let mut number = 0;
    let mut edit = |name: &str, value: Value, after: Value| {
        number += 1;
        trial.propose(json!({ "number": number, name: value }), change(old.clone()), change(after))
    };
    edit("milestone", 0.into(), json!({ "milestone": null })).assert_state("executed");
    edit("milestone", 0.into(), old.clone()).assert_state("failed");
    edit("milestone", 0.into(), json!({})).assert_state("unconfirmed");
    edit("milestone", 4.into(), json!({ "milestone": null })).assert_state("unconfirmed");
    for (shown, state) in [
        ("2030-05-06T10:00:00Z", "executed"),
        ("2030-05-06T23:59:59Z", "accepted"),
        ("2030-05-06T00:00:00Z", "accepted"),
        ("2030-05-06T11:00:00Z", "unconfirmed"),
        ("2030-01-01T23:59:59Z", "unconfirmed"),
    ] {
        edit("due_date", "2030-05-06T10:00:00Z".into(), json!({ "due_date": shown }))
            .assert_state(state);
    }
}

#[test]
fn a_write_to_a_new_branch_is_read_there() {
    let trial = trial("putFile", "", "");
    let writes = trial.written.clone();
    trial.target.route("GET /files/*", move |request| match &*request.query {
        "ref=made" if writes.lock().contains(&request.path) => {
            Response::json(json!({ "content": "new" }))
        }
        "" | "ref=main" => Response::json(json!({ "content": "old", "sha": "a1" })),
        _ => missing(),
    });
    let put = |path: &str, mut params: Value| {
        (params["path"], params["content"]) = (path.into(), "new".into());
        trial.agent.propose("it", params)
    };
    let id = put("a", json!({ "new_branch": "made" })).assert_state("executed").id();
    assert_eq!(trial.person.show(&id)["facts"]["sha"], "a1");
    put("b", json!({ "new_branch": "made", "branch": "main" })).assert_state("accepted");
    put("c", json!({ "new_branch": "never-made" })).assert_state("unconfirmed");
    put("d", json!({ "branch": "main" })).assert_state("failed");
}

#[test]
fn the_summary_names_the_values_that_were_given() {
    let trial = trial("editChange", "", "");
    let summary = |params: Value| {
        let id = trial.propose(params, change(json!({})), change(json!({}))).id();
        trial.person.show(&id)["summary"].clone()
    };
    assert_eq!(
        summary(json!({ "number": 1, "title": "Größe\n; draft = true", "draft": false })),
        r"Edit a change: changes/1; title = 'Größe\n; draft = true'; draft = false"
    );
    assert_eq!(
        summary(json!({ "number": 2, "clear": ["title"], "milestone": 0 })),
        "Edit a change: changes/2; title is cleared; milestone = 0"
    );
}

#[test]
fn a_creation_with_an_empty_reply_is_found_in_its_list_by_name() {
    let trial = trial("createTeam", "", "");
    let create = |name: &str, before: &[&str], after: &[&str]| {
        trial.propose(json!({ "name": name }), named(before), named(after))
    };
    create("a", &["z"], &["z", "a"]).assert_state("executed");
    create("b", &["z"], &["z"]).assert_state("unconfirmed");
    create("c", &["c"], &["c"]).assert_state("denied").says("The team c already exists");
}

#[test]
fn records_are_taken_from_a_list_and_a_path_may_end_in_json() {
    let list = trial("removeReviewers", "", "");
    let remove = |name: &str, before: &[&str], after: &[&str]| {
        list.propose(json!({ "reviewers": [{ "name": name }] }), named(before), named(after))
    };
    remove("a", &["a", "z"], &["z"]).assert_state("executed");
    remove("b", &["b", "z"], &["b"]).assert_state("unconfirmed");
    remove("c", &["z"], &["z"]).assert_code("not-found");

    let item = trial("deleteTeam", "", "");
    item.propose(json!({ "id": "t" }), Response::json(json!({})), missing())
        .assert_state("executed");
    assert_eq!(item.last_write().path, "/teams/t.json");
}
