//! The project and its processes: starts them, kills them with SIGKILL, and starts them again.

use std::{
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    thread,
    time::Instant,
};

use parking_lot::Mutex;
use reqwest::Method;
use writgate_simulator::{
    dice::Dice,
    record::Answer,
    script::{AGENTS, CHANGES_PER_NAME, PEOPLE, POLICY, refund_budget},
};

use super::{Run, TICK, household};
use crate::harness::{
    Api, COVER_STOP, DNS, PATIENCE, Project, REFUND, STATE_GET, Server, Signal, TOKEN, Value,
    eventually,
};

const BOTH: &[&str] = &[];
const GATE: &[&str] = &["--role", "gate"];
const EXECUTOR: &[&str] = &["--role", "executor"];
const LAYOUTS: [&[&[&str]]; 3] = [&[BOTH], &[GATE, EXECUTOR], &[BOTH, GATE, EXECUTOR]];

/// Short, so that every kind of expiry happens. Limits and duplicates outlast any jump of the clock.
const TIMING: &str = r#"
[timing]
planning = "6s"
pending = "6s"
allowed_grant = "4s"
approved_grant = "2s"
lease = "1s"
duplicates = "30d"
reread = "2s"
reread_repeatable = "1s"
"#;

pub(super) struct Cluster {
    pub project: Project,
    agent_keys: [String; 3],
    person_keys: [String; 2],
    faults: PathBuf,
    nodes: Vec<Node>,
    is_stopped: AtomicBool,
    /// What the processes that are gone had logged.
    pub logs: Mutex<String>,
}

struct Node {
    options: &'static [&'static str],
    server: Mutex<Option<Server>>,
    /// The agents' listener and the people's.
    urls: Mutex<Option<[String; 2]>>,
}

#[derive(Clone, Copy)]
pub(super) enum Victim {
    Process(u32),
    Executor,
    Any,
}

#[derive(Clone, Copy)]
pub(super) enum Caller {
    Agent(usize),
    Person(usize),
}

impl Cluster {
    pub(super) fn new(dice: Dice, proposals: usize, target: &str, faults: PathBuf) -> Self {
        let project = Project::new();
        for (name, guard_path) in [("target", "/flag"), ("home", household::GUARD_PATH)] {
            project.connection(name, target).config(&format!(
                "idempotency_header = \"Idempotency-Key\"\ntimeout = \"1s\"\nconnect_timeout = \"900ms\"\nguards = [\"{name}\"]"
            ));
            project.config(&format!(
                "[guards.{name}]\nkind = \"http\"\nconnection = \"{name}\"\npath = \"{guard_path}\"\npointer = \"/on\""
            ));
        }
        let hall = "connection = \"home\"\nsettings.rooms.hall = [\"cover.hall\"]";
        project.action(STATE_GET, "hass-state", hall);
        project.action(COVER_STOP, "hass-cover-stop", &format!("{hall}\nhalt = true"));
        project.action(
            DNS,
            "powerdns-record",
            "connection = \"target\"\nsettings = { zones = [\"example.com\"] }",
        );
        project.action(
            REFUND,
            "stripe-refund",
            "connection = \"target\"\nsettings = { currency = \"usd\" }",
        );
        for (name, action, rule) in [
            (
                "budget",
                REFUND,
                format!("per = \"agent\"\nsum = \"amount\"\nmax = {}", refund_budget(proposals)),
            ),
            // It would stop the household's reads and halts too, if limits applied to them.
            ("changes", "*", format!("per = \"target\"\nmax = {CHANGES_PER_NAME}")),
        ] {
            project.config(&format!(
                "[[limits]]\nname = \"{name}\"\nactions = [\"{action}\"]\nwindow = \"30d\"\n{rule}"
            ));
        }
        project.config(TIMING);
        let agent_keys = AGENTS.map(|name| project.agent(name));
        let person_keys = PEOPLE.map(|name| project.person(name, &["finance"]));
        // The operator's first pause can come before any process has started.
        project.policy(POLICY).run(&["init", "--store"]).ok();
        let layout = LAYOUTS[dice.0 as usize % LAYOUTS.len()];
        let nodes = layout.iter().map(|options| Node {
            options,
            server: Mutex::default(),
            urls: Mutex::default(),
        });
        Self {
            project,
            agent_keys,
            person_keys,
            faults,
            nodes: nodes.collect(),
            is_stopped: AtomicBool::new(false),
            logs: Mutex::default(),
        }
    }

    pub(super) fn supervise(&self, run: &Run) {
        while run.goes_on() {
            for node in &self.nodes {
                let mut slot = node.server.lock();
                if slot.is_none() && !self.is_stopped.load(SeqCst) {
                    let mut serve = self.project.command(&["serve", "--json"]);
                    let server = slot.insert(Server::start(
                        serve.args(node.options).env("WRITGATE_FAULTS", &self.faults),
                    ));
                    *node.urls.lock() = (node.options != EXECUTOR)
                        .then(|| [server.agents_url(), server.people_url()].map(Into::into));
                }
            }
            thread::sleep(TICK);
        }
        // The other threads end only once no process talks to them.
        self.stop();
    }

    pub(super) fn stop(&self) {
        self.is_stopped.store(true, SeqCst);
        self.nodes.iter().for_each(|node| self.kill(node, &mut node.server.lock()));
    }

    fn kill(&self, node: &Node, slot: &mut Option<Server>) {
        let Some(mut server) = slot.take() else { return };
        // First, since another run's server may be given the port next.
        *node.urls.lock() = None;
        server.kill();
        self.logs.lock().push_str(&server.log());
    }

    /// `false` if no such process can be killed just now.
    fn crash(&self, victim: Victim, first: usize) -> bool {
        self.nodes.iter().cycle().skip(first).take(self.nodes.len()).any(|node| {
            // Whoever holds it may be waiting for the very commit that the caller holds up.
            let Some(mut slot) = node.server.try_lock() else { return false };
            let is_victim = slot.as_ref().is_some_and(|server| match victim {
                Victim::Process(id) => server.pid() == id,
                Victim::Executor => node.options != GATE,
                Victim::Any => true,
            });
            if is_victim {
                self.kill(node, &mut slot);
            }
            is_victim
        })
    }

    /// Returns once every process runs on the files as they are now.
    pub(super) fn reload(&self) {
        for node in &self.nodes {
            let mut slot = node.server.lock();
            let Some(server) = slot.as_mut() else { continue };
            let reloads = |server: &Server| server.log().matches("\"reloaded\"").count();
            let before = reloads(server);
            server.signal(Signal::HUP);
            eventually("it has reloaded", || reloads(server) > before);
        }
    }
}

impl Run {
    /// Kills a process if the script has a crash waiting at this boundary.
    pub(super) fn crash_at(&self, boundary: &str, victim: Victim) {
        let progress = self.progress.load(SeqCst);
        let due = || self.script.take_crash(&mut self.record.lock(), boundary, progress);
        let Some(nth) = self.has_faults().then(due).flatten() else { return };
        if self.cluster.crash(victim, nth) {
            self.count("crashes");
            self.count(format!("crash {boundary}"));
        } else {
            self.record.lock().crashed.remove(&nth);
        }
    }

    /// Asks any gate, again and again until one takes the request, as a well-behaved client does.
    pub(super) fn ask(&self, caller: Caller, method: Method, path: &str, body: &Value) -> Value {
        let (cluster, started) = (&self.cluster, Instant::now());
        let (listener, key) = match caller {
            Caller::Agent(agent) => (0, &cluster.agent_keys[agent]),
            Caller::Person(person) => (1, &cluster.person_keys[person]),
        };
        for node in
            cluster.nodes.iter().cycle().skip(self.progress.load(SeqCst) % cluster.nodes.len())
        {
            if !self.goes_on() {
                break;
            }
            assert!(started.elapsed() < PATIENCE, "no gate takes {method} {path}");
            let url = node.urls.lock().as_ref().map(|urls| urls[listener].clone());
            let request = url.map(|url| {
                Api::new(&url, Some(key)).request(method.clone(), path).body(body.to_string())
            });
            let reply = request.and_then(|request| request.send().ok());
            // A 401 comes from another run's server, on a port that it has taken over.
            let taken = reply.filter(|reply| !matches!(reply.status().as_u16(), 401 | 429 | 503));
            if let Some(text) = taken.and_then(|reply| reply.text().ok()) {
                assert!(!text.contains(TOKEN), "P1: a reply holds the credential: {text}");
                let answer: Value = serde_json::from_str(&text).unwrap();
                if let Some(id) = answer["proposal_id"].as_str() {
                    self.record.lock().answers.push(Answer {
                        proposal: id.parse().unwrap(),
                        state: answer["state"].as_str().unwrap().parse().unwrap(),
                        audit_id: answer["audit_id"].as_u64(),
                    });
                }
                return answer;
            }
            if node.options != EXECUTOR {
                thread::sleep(TICK);
            }
        }
        Value::Null
    }
}
