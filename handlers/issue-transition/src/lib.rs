//! Closes or reopens an issue on GitHub or Gitea, and then leaves a comment if there is one.

use forge::{Issue, Search};
use serde::Deserialize;
use writgate_sdk::prelude::*;

handler!(apply);

/// Enough for the 2,500 comments that GitHub allows an issue.
const MAX_PAGES: usize = 50;

#[derive(Deserialize)]
struct Comment {
    id: u64,
    body: Option<String>,
}

fn targets(Params { repository, number, .. }: Params) -> Result<Vec<String>> {
    Ok(vec![format!("{repository}#{number}").to_lowercase()])
}

fn inspect(Params { repository, number, state: wanted, .. }: Params) -> Result<Facts> {
    let reply = forge::read_issue(&repository, &number.to_string())?;
    let Some(issue) = forge::if_found::<Issue>(&reply)? else {
        fail!("issue-not-found", "{repository} has no issue {number}");
    };
    if issue.is_pull_request() {
        fail!("not-an-issue", "{repository}#{number} is a pull request; this action is for issues");
    }
    let state = if issue.state == "closed" { State::Closed } else { State::Open };
    if (state, wanted) == (State::Open, State::Closed) && issue.pin_order.is_some() {
        check_unblocked(&repository, number)?;
    }
    Ok(Facts { state, title: issue.title.chars().take(255).collect() })
}

/// Gitea refuses to close an issue while one that it depends on is open.
fn check_unblocked(repository: &str, number: u32) -> Result<()> {
    let path = ["issues", &number.to_string(), "dependencies"];
    let list = forge::request(Request::get, repository, &path);
    match forge::search(&list, MAX_PAGES, |other: &Issue| other.state == "open") {
        Ok(Search::Found(_)) => fail!(
            "issue-blocked",
            "{repository}#{number} depends on an issue that is still open; close that first"
        ),
        // Where dependencies are switched off, their list is not found.
        Err(failure) if failure.code != "target-not-found" => Err(failure),
        _ => Ok(()),
    }
}

fn plan(Params { repository, number, state, comment }: Params, facts: Facts) -> Result<Plan> {
    let (id, number) = (format!("{repository}#{number}"), number.to_string());
    let (verb, name) = if state == State::Open { ("Reopen", "open") } else { ("Close", "closed") };
    // The action is repeatable, and this keeps a repeat from posting the comment twice.
    if comment.is_some() && facts.state == state {
        fail!("already-in-state", "{id} is {name} already, so no comment was added");
    }
    let with = if comment.is_some() { ", with a comment" } else { "" };
    let change = forge::request(Request::patch, &repository, &["issues", &number]);
    // The state goes first, so that no comment announces a change that was refused.
    let plan = Plan::new(format!("{verb} {id}, \"{}\"{with}", facts.title))
        .target(id.to_lowercase())
        .write(change.json(json!({ "state": name })))
        .expect("state", equals(name));
    let before = if facts.state == State::Open { "open" } else { "closed" };
    // A comment stays, as it does when a person reopens an issue.
    let plan = plan.undo(&Reversal::new(
        json!({ "repository": repository, "number": number, "state": before }),
    ));
    let Some(comment) = comment else { return Ok(plan) };
    let post = forge::request(Request::post, &repository, &["issues", &number, "comments"]);
    Ok(plan
        .write(post.json(json!({ "body": forge::marked(&comment) })))
        .expect("commented", equals(true)))
}

fn apply(params: Params) -> Result<Receipt> {
    let last = send_all()?.filter(|_| params.comment.is_some());
    let comment = last.and_then(|reply| reply.json::<Comment>().ok());
    Ok(Receipt { id: comment.map(|comment| comment.id.to_string()) })
}

fn observe(params: Params, receipt: Option<Receipt>) -> Result<Observation> {
    let (repository, number) = (&params.repository, params.number.to_string());
    // What was there or has an id can have gone since, but that does not show that nothing changed.
    let issue: Issue = forge::read_issue(repository, &number)?.json()?;
    let mut values = vec![("state", issue.state.into()), ("url", issue.html_url.into())];
    if params.comment.is_some() {
        let get = |path: &[&str]| forge::request(Request::get, repository, path);
        let is_ours = |comment: &Comment| forge::is_marked(comment.body.as_deref());
        let commented = match receipt.and_then(|receipt| receipt.id) {
            Some(id) => {
                get(&["issues", "comments", &id]).read()?.json::<Comment>().map(|_| true)?
            }
            None => {
                match forge::search(&get(&["issues", &number, "comments"]), MAX_PAGES, is_ours)? {
                    Search::Found(_) => true,
                    Search::NotThere => false,
                    Search::GaveUp => {
                        return Ok(Observation::NotYet("the issue has too many comments".into()));
                    }
                }
            }
        };
        values.push(("commented", commented.into()));
    }
    Ok(observed(values))
}
