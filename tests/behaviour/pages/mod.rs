//! The approval pages, as a browser without JavaScript uses them.

mod accounts;
mod batches;
mod deciding;
mod exact_types;
mod findings;
mod forms;
mod guests;
mod lists;
mod providers;
mod sessions;
mod sign_on;
mod status;
mod votes;
mod words;
mod writes;

use std::collections::BTreeMap;

use parking_lot::Mutex;
use reqwest::{Method, blocking::RequestBuilder};

use crate::harness::*;

const LARGE_REFUNDS: &str = r#"
    @id("large") @escalate("Refunds above $50 need a person") @approvers("finance")
    forbid (principal, action == Action::"billing.refund.issue", resource)
    when { context.params.amount > 5000 };"#;

/// Refunds above $50 go to the group `finance`, which `ann` is in.
struct Shop {
    project: Project,
    target: Target,
    bot: String,
    ann: String,
}

impl Shop {
    fn new() -> Self {
        let (project, target) = (Project::new(), Target::start());
        project.with_refunds(&target).permit_all().policy(LARGE_REFUNDS);
        let (bot, ann) = (project.agent("bot"), project.person("ann", &["finance"]));
        Self { project, target, bot, ann }
    }

    fn with_quorum_of_two() -> Self {
        let shop = Self::new();
        let rules = shop.project.read("policies/rules.cedar");
        shop.project.write(
            "policies/rules.cedar",
            rules.replace("@approvers", "@quorum(\"2\") @approvers"),
        );
        shop
    }

    /// Proposes a refund that waits for a person, and gives its id.
    fn escalate(&self, server: &Server, amount: u64) -> String {
        server.agent(&self.bot).propose(REFUND, refund(amount)).assert_state("pending").id()
    }

    /// Leaves a refund in doubt, which `finance` has approved if it is above $50. It has been paid.
    fn doubt(&self, server: &Server, amount: u64) -> String {
        self.target.set_refund_status("pending");
        let id = server.agent(&self.bot).propose(REFUND, refund(amount)).id();
        if amount > 5000 {
            server.person(&self.ann).approve(&id);
        }
        server.agent(&self.bot).await_state(&id, "unconfirmed");
        id
    }
}

fn reload(server: &mut Server) {
    let reloads = |server: &Server| server.log().matches("\"reloaded\"").count();
    let before = reloads(server);
    server.signal(Signal::HUP);
    eventually("it has reloaded", || reloads(server) > before);
}

/// Keeps cookies, and follows no redirect.
struct Browser {
    site: Api,
    cookies: Mutex<BTreeMap<String, String>>,
}

impl Browser {
    fn at(server: &Server) -> Self {
        Self { site: Api::new(server.people_url(), None), cookies: Mutex::default() }
    }

    #[track_caller]
    fn logged_in(server: &Server, key: &str) -> Self {
        let browser = Self::at(server);
        browser.post("/login", &[("key", key)]).assert_status(303);
        browser
    }

    /// With the same cookies.
    fn moved_to(&self, server: &Server) -> Self {
        Self { cookies: self.cookies.lock().clone().into(), ..Self::at(server) }
    }

    fn send(&self, request: RequestBuilder) -> Reply {
        let mut cookies = self.cookies.lock();
        let line: Vec<_> = cookies.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let reply = Reply::to(request.header("cookie", line.join("; ")));
        for line in reply.headers.get_all("set-cookie") {
            let cookie = line.to_str().unwrap().split(';').next().unwrap();
            let (name, value) = cookie.split_once('=').unwrap();
            cookies.insert(name.into(), value.into());
        }
        reply
    }

    fn get(&self, path: &str) -> Reply {
        self.send(self.site.request(Method::GET, path))
    }

    fn post(&self, path: &str, fields: &[(&str, &str)]) -> Reply {
        self.send(self.site.request(Method::POST, path).form(fields))
    }

    #[track_caller]
    fn open(&self, path: &str) -> Html {
        Html(self.get(path).assert_status(200).text)
    }

    #[track_caller]
    fn proposal(&self, id: &str) -> Html {
        self.open(&format!("/proposals/{id}"))
    }

    /// Sends the page's first form whose action ends in `verb`, with its hidden fields and `typed`.
    #[track_caller]
    fn submit(&self, page: &Html, verb: &str, typed: &[(&str, &str)]) -> Reply {
        let (action, mut fields) = page.form(verb).unwrap_or_else(|| panic!("no form to {verb}"));
        fields.retain(|(hidden, _)| typed.iter().all(|(name, _)| name != hidden));
        self.post(action, &[&fields, typed].concat())
    }

    #[track_caller]
    fn approve(&self, id: &str) {
        self.submit(&self.proposal(id), "approve", &[]).assert_status(303);
    }

    /// The page that a reply leads to.
    #[track_caller]
    fn follow(&self, reply: Reply) -> Html {
        self.open(location(&reply.assert_status(303)))
    }

    fn is_logged_in(&self) -> bool {
        self.get("/").status == 200
    }
}

fn location(reply: &Reply) -> &str {
    reply.headers["location"].to_str().unwrap()
}

struct Html(String);

fn attribute<'a>(tag: &'a str, name: &str) -> Option<&'a str> {
    tag.split_once(&format!(" {name}=\""))?.1.split('"').next()
}

impl Html {
    /// Without tags, and with single spaces.
    fn text(&self) -> String {
        let pieces =
            self.0.split('<').map(|piece| piece.split_once('>').map_or("", |(_, text)| text));
        let text = pieces.collect::<Vec<_>>().join(" ");
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let entities =
            [("&#60;", "<"), ("&#62;", ">"), ("&#34;", "\""), ("&#39;", "'"), ("&#38;", "&")];
        entities.into_iter().fold(text, |text, (entity, character)| text.replace(entity, character))
    }

    #[track_caller]
    fn shows(&self, words: &str) -> &Self {
        assert!(self.text().contains(words), "the page lacks {words:?}:\n{}", self.text());
        self
    }

    #[track_caller]
    fn lacks(&self, words: &str) -> &Self {
        assert!(!self.text().contains(words), "the page has {words:?}:\n{}", self.text());
        self
    }

    /// Its action and its hidden fields.
    fn form(&self, verb: &str) -> Option<(&str, Vec<(&str, &str)>)> {
        let mut forms =
            self.0.split("<form").skip(1).filter_map(|rest| rest.split("</form>").next());
        let form = forms.find(|form| attribute(form, "action").unwrap().ends_with(verb))?;
        let hidden = form.split("<input type=\"hidden\"").skip(1);
        let fields =
            hidden.map(|tag| (attribute(tag, "name").unwrap(), attribute(tag, "value").unwrap()));
        Some((attribute(form, "action")?, fields.collect()))
    }

    /// The proposals that it links to, in order.
    fn ids(&self) -> Vec<String> {
        self.0.split("href=\"/proposals/").skip(1).map(|rest| rest[..36].into()).collect()
    }

    /// Where the link to the next page leads.
    fn more(&self) -> Option<String> {
        let link = self.0.split_once("class=\"button more\"")?.1;
        Some(attribute(link, "href")?.replace("&#38;", "&"))
    }
}
