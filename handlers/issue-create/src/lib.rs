//! Opens an issue on GitHub or Gitea, and finds it again by its number or the proposal's id.

mod labels;

use forge::{Issue, Search};
use serde::Deserialize;
use writgate_sdk::prelude::*;

handler!(apply);

/// How far back to look for an issue whose number was lost.
const MAX_PAGES: usize = 4;
const GITEA_TITLE_WIDTH: usize = 255;

#[derive(Deserialize)]
struct Repository {
    /// Only GitHub has it.
    node_id: Option<String>,
    has_issues: Option<bool>,
    archived: Option<bool>,
}

fn targets(params: Params) -> Result<Vec<String>> {
    Ok(vec![params.repository.to_lowercase()])
}

fn inspect(Params { repository: name, title, labels, .. }: Params) -> Result<Facts> {
    let reply = forge::request(Request::get, &name, &[]).read()?;
    let Some(repository) = forge::if_found::<Repository>(&reply)? else {
        fail!("repository-not-found", "The connection's credential sees no repository {name}");
    };
    if repository.archived == Some(true) || repository.has_issues == Some(false) {
        fail!("issues-disabled", "{name} is archived, or has its issues switched off");
    }
    let is_gitea = repository.node_id.is_none();
    if is_gitea && width(title.trim()) > GITEA_TITLE_WIDTH {
        fail!(
            "invalid-title",
            "Gitea would cut `title` off: it takes {GITEA_TITLE_WIDTH} Latin letters, and half as \
             many of other scripts; shorten it"
        );
    }
    let (new_labels, ids) =
        labels::find(&name, &labels.unwrap_or_default(), is_gitea)?.into_iter().unzip();
    Ok(Facts { new_labels, label_ids: is_gitea.then_some(ids) })
}

/// Never less than Gitea's own measure, in which most characters beyond Latin-1 count twice.
fn width(title: &str) -> usize {
    title.chars().map(|each| if each <= 'ÿ' { 1 } else { 2 }).sum()
}

fn plan(Params { repository, title, body, .. }: Params, facts: Facts) -> Result<Plan> {
    // The forges trim it, and the read-back must match.
    let title = title.trim();
    if title.is_empty() {
        fail!("invalid-title", "`title` is blank; give the issue a title");
    }
    let mut issue = json!({ "title": title, "body": forge::marked(&body) });
    let mut summary = format!("Open the issue \"{title}\" in {repository}");
    if !facts.new_labels.is_empty() {
        issue["labels"] = facts.label_ids.map_or(json!(facts.new_labels), |ids| json!(ids));
        summary += &format!(", labelled {}", facts.new_labels.join(", "));
    }
    Ok(Plan::new(summary)
        .target(repository.to_lowercase())
        .only_part(&proposal_id())
        .write(forge::request(Request::post, &repository, &["issues"]).json(issue))
        .expect("title", equals(title))
        .expect("labels", equals(facts.new_labels)))
}

fn apply(_: Params) -> Result<Receipt> {
    let issue = send_all()?.and_then(|reply| reply.json::<Issue>().ok());
    Ok(Receipt { id: issue.map(|issue| issue.number.to_string()) })
}

fn observe(params: Params, receipt: Option<Receipt>) -> Result<Observation> {
    let issue = match receipt.and_then(|receipt| receipt.id) {
        // The forge has given it a number, so it was opened, whatever a 404 says now.
        Some(number) => Some(forge::read_issue(&params.repository, &number)?.json()?),
        None => match find_by_proposal(&params.repository)? {
            Search::Found(issue) => Some(issue),
            Search::NotThere => None,
            Search::GaveUp => {
                let newest = MAX_PAGES * forge::PAGE_SIZE;
                return Ok(Observation::NotYet(format!("it is not among the newest {newest}")));
            }
        },
    };
    let Some(issue) = issue else {
        return Ok(observed([("title", Value::Nothing), ("labels", Value::Nothing)]));
    };
    // Labels that a bot has added since are no sign of failure.
    let proposed: Vec<_> = params.labels.iter().flatten().map(|name| labels::key(name)).collect();
    let names = issue.labels.into_iter().flatten().map(|label| label.name);
    let kept: Vec<_> = names.filter(|name| proposed.contains(&labels::key(name))).collect();
    Ok(observed([
        ("number", issue.number.into()),
        ("url", issue.html_url.into()),
        ("title", issue.title.into()),
        ("labels", kept.into()),
    ]))
}

/// Both forges list the newest first. Their search indexes lag, so they are not used.
fn find_by_proposal(repository: &str) -> Result<Search<Issue>> {
    let list = forge::request(Request::get, repository, &["issues"]).query("state", "all");
    forge::search(&list, MAX_PAGES, |issue: &Issue| {
        !issue.is_pull_request() && forge::is_marked(issue.body.as_deref())
    })
}
