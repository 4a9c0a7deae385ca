//! A served project with one target, one agent and one person, which most of these tests start from.

use std::{collections::HashMap, sync::Arc, thread};

use parking_lot::Mutex;

pub(super) use crate::harness::*;

/// The action that [`Arrange::with_kv`] sets up. `handlers/testing/hostile/wit` has its params.
pub(super) const KV: &str = "kv.set";
const CONFIG: &str = "writgate.toml";

pub(super) struct Rig {
    pub bot: Api,
    pub owner: Api,
    pub bot_key: String,
    pub owner_key: String,
    pub server: Server,
    pub target: Target,
    pub project: Project,
}

impl Rig {
    /// Everything is permitted, unless `arrange` forbids it.
    pub(super) fn start(arrange: impl FnOnce(&Project, &Target) -> Arranged) -> Self {
        Self::start_with(&[], arrange)
    }

    pub(super) fn start_with(
        options: &[&str],
        arrange: impl FnOnce(&Project, &Target) -> Arranged,
    ) -> Self {
        let (project, target) = (Project::new(), Target::start());
        // No deadline passes on a loaded machine, unless a test shortens it.
        project.set("timing", "planning", "2m").set("timing", "allowed_grant", "2m");
        project.set("timing", "lease", "2m").set("caps", "guest_cpu", "1m").permit_all();
        arrange(&project, &target);
        let patient = "kind = \"http\"\ntimeout = \"2m\"\nconnect_timeout = \"1m\"\nurl";
        project.write(CONFIG, project.read(CONFIG).replace("kind = \"http\"\nurl", patient));
        let (bot_key, owner_key) = (project.agent("bot"), project.person("owner", &[]));
        let server = project.serve_with(options);
        let (bot, owner) = (server.agent(&bot_key), server.person(&owner_key));
        Self { bot, owner, bot_key, owner_key, server, target, project }
    }

    /// A gate alone. [`Self::executor`] adds the other role.
    pub(super) fn gate(arrange: impl FnOnce(&Project, &Target) -> Arranged) -> Self {
        Self::start_with(&["--role", "gate"], arrange)
    }

    pub(super) fn executor(&self) -> Server {
        self.project.serve_with(&["--role", "executor"])
    }

    /// After the server has ended.
    pub(super) fn serve_again(&mut self, options: &[&str]) {
        self.server = self.project.serve_with(options);
        self.bot = self.server.agent(&self.bot_key);
        self.owner = self.server.person(&self.owner_key);
    }

    /// `kill -9`, and a new start.
    pub(super) fn crash(&mut self) {
        self.server.kill();
        self.serve_again(&[]);
    }

    #[track_caller]
    pub(super) fn reload(&mut self) {
        self.hang_up_until(r#""message":"reloaded""#);
    }

    /// Sends SIGHUP, and waits until the log has `text` once more.
    #[track_caller]
    pub(super) fn hang_up_until(&mut self, text: &str) {
        let before = self.server.log().matches(text).count();
        self.server.signal(Signal::HUP);
        eventually("it has reloaded", || self.server.log().matches(text).count() > before);
    }

    /// A further agent.
    pub(super) fn add_agent(&mut self, name: &str) -> Api {
        let key = self.project.agent(name);
        self.reload();
        self.server.agent(&key)
    }

    pub(super) fn add_person(&mut self, name: &str, groups: &[&str]) -> Api {
        let key = self.project.person(name, groups);
        self.reload();
        self.server.person(&key)
    }

    /// Proposes what needs a person, and returns its id.
    #[track_caller]
    pub(super) fn pending(&self, action: &str, params: Value) -> String {
        self.bot.propose(action, params).is("202 pending needs-approval").id()
    }

    /// Approves without waiting for the outcome.
    #[track_caller]
    pub(super) fn vote(&self, id: &str) -> Reply {
        let hash = &self.owner.show(id)["intent_hash"];
        self.owner.post(&format!("/v1/proposals/{id}/approve"), json!({ "intent_hash": hash }))
    }

    /// The verified audit log.
    #[track_caller]
    pub(super) fn audit(&self) -> Vec<Value> {
        let export = self.project.run(&["audit", "export"]).ok().stdout;
        export.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The names of one proposal's entries in the audit log.
    pub(super) fn events(&self, id: &str) -> Vec<String> {
        let entries = self.audit().into_iter().filter(|entry| entry["proposal_id"] == id);
        entries.map(|entry| entry["event"].as_str().unwrap().into()).collect()
    }

    #[track_caller]
    pub(super) fn await_entry(&self, id: &str, event: &str) -> Value {
        let fits = |entry: &Value| entry["proposal_id"] == id && entry["event"] == event;
        eventually_some(&format!("{id} has the entry {event}"), || {
            self.audit().into_iter().find(fits)
        })
    }

    /// The paths of the writes that reached the target, in order.
    pub(super) fn written(&self) -> Vec<String> {
        self.target.writes().into_iter().map(|write| write.path).collect()
    }
}

/// Ends a chain of calls that set a project up.
pub(super) struct Arranged;

pub(super) trait Arrange {
    /// Sets a key of a table such as `timing` or `caps`.
    fn set(&self, table: &str, key: &str, value: impl Into<Value>) -> &Self;
    /// Adds lines to the table that starts with `heading`.
    fn extend(&self, heading: &str, lines: &str) -> &Self;
    /// The connection `kv`, the hostile handler as [`KV`], and the routes that it needs.
    fn with_kv(&self, target: &Target) -> &Self;
    /// A limit on all actions, unless `lines` have `actions`.
    fn limit(&self, name: &str, lines: &str) -> &Self;

    fn done(&self) -> Arranged {
        Arranged
    }
}

impl Arrange for Project {
    fn set(&self, table: &str, key: &str, value: impl Into<Value>) -> &Self {
        let (heading, start) = (format!("[{table}]"), format!("{key} = "));
        let config = self.read(CONFIG);
        let kept: Vec<_> = config.lines().filter(|line| !line.starts_with(&start)).collect();
        self.write(CONFIG, kept.join("\n") + "\n");
        if !kept.contains(&&*heading) {
            self.edit_config("[paths]\n", &format!("{heading}\n[paths]\n"));
        }
        self.extend(&heading, &format!("{start}{}", value.into()))
    }

    fn extend(&self, heading: &str, lines: &str) -> &Self {
        self.edit_config(&format!("{heading}\n"), &format!("{heading}\n{lines}\n"))
    }

    fn with_kv(&self, target: &Target) -> &Self {
        let values = Arc::new(Mutex::new(HashMap::<String, String>::new()));
        let shown = values.clone();
        target.route("GET /kv/*", move |request| match shown.lock().get(&request.path) {
            Some(value) => Response::new(200, value),
            None => Response::new(404, ""),
        });
        target.route("PUT /kv/*", move |request| {
            values.lock().insert(request.path.clone(), request.body.clone());
            Response::new(200, "The value is stored")
        });
        self.connection("kv", &target.url()).action(KV, "testing/hostile", "connection = \"kv\"")
    }

    fn limit(&self, name: &str, lines: &str) -> &Self {
        let actions = if lines.contains("actions =") { "" } else { "actions = [\"*\"]" };
        let window = if lines.contains("window =") { "" } else { "window = \"1h\"" };
        self.config(&format!("[[limits]]\nname = \"{name}\"\n{actions}\n{window}\n{lines}"))
    }
}

pub(super) trait Verdict {
    /// Status, state if it has one, and code: `403 denied paused`, or `422 invalid-params`.
    fn verdict(&self) -> String;
    #[track_caller]
    fn is(self, verdict: &str) -> Self;
    /// Expects `text` in its message.
    #[track_caller]
    fn says(self, text: &str) -> Self;
}

impl Verdict for Reply {
    fn verdict(&self) -> String {
        let words = ["state", "code"].into_iter().filter_map(|field| self[field].as_str());
        words.fold(self.status.to_string(), |verdict, word| format!("{verdict} {word}"))
    }

    fn is(self, verdict: &str) -> Self {
        assert_eq!(self.verdict(), verdict, "{}", self.text);
        self
    }

    fn says(self, text: &str) -> Self {
        let message = self["message"].as_str().unwrap_or_default();
        assert!(message.contains(text), "the message lacks {text:?}: {}", self.text);
        self
    }
}

pub(super) const EXECUTED: &str = "200 executed executed";

/// Params for [`KV`].
pub(super) fn kv(key: &str, value: &str) -> Value {
    json!({ "key": key, "value": value })
}

/// Params for [`LIGHT_SET`].
pub(super) fn light(on: bool) -> Value {
    json!({ "room": "hall", "on": on })
}

/// Params for [`STATE_GET`] and [`COVER_STOP`].
pub(super) fn hall() -> Value {
    json!({ "room": "hall" })
}

/// Params for [`REFUND`] with a charge of their own, so that they wait for no other refund.
pub(super) fn refund_of(charge: usize, amount: u64) -> Value {
    json!({ "charge": format!("ch_{charge}"), "amount": amount })
}

/// `object` with further or other fields.
pub(super) fn with(mut object: Value, fields: Value) -> Value {
    object.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    object
}

/// Runs `work` on each item in a thread of its own. The results are in the items' order.
pub(super) fn at_once<I: Send, T: Send>(
    items: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> T + Sync,
) -> Vec<T> {
    thread::scope(|scope| {
        let threads: Vec<_> = items.into_iter().map(|item| scope.spawn(|| work(item))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// How often each verdict came, in the order of the verdicts.
pub(super) fn tally(replies: &[Reply]) -> Vec<String> {
    let mut verdicts: Vec<_> = replies.iter().map(Reply::verdict).collect();
    verdicts.sort();
    verdicts.chunk_by(|a, b| a == b).map(|same| format!("{} x {}", same.len(), same[0])).collect()
}

/// Waits for a proposal's first outcome, or for a person's turn.
#[track_caller]
pub(super) fn outcome(api: &Api, id: &str) -> Reply {
    let is_under_way = |reply: &Reply| {
        matches!(reply["state"].as_str(), Some("planning" | "approved" | "running"))
    };
    eventually_some("it has an outcome", || Some(api.show(id)).filter(|reply| !is_under_way(reply)))
}
