//! One imported handler, running against a target that a test plays.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{import, shop};
use crate::harness::*;

/// Imports one operation as the action `it`, for a target whose reads give one reply until a write
/// has come, and another from then on.
pub(super) struct Trial {
    pub target: Target,
    replies: Arc<Mutex<(Response, Response)>>,
    /// To a write.
    reply: Arc<Mutex<Value>>,
    /// The paths of the writes so far, for routes of the test's own.
    pub written: Arc<Mutex<Vec<String>>>,
    pub agent: Api,
    pub person: Api,
    _running: (Server, Project),
}

impl Trial {
    pub(super) fn of(operation: &str, options: &str, settings: &str) -> Self {
        Self::start(shop(), operation, options, settings, Project::permit_all)
    }

    pub(super) fn start(
        project: Project,
        operation: &str,
        options: &str,
        settings: &str,
        policy: fn(&Project) -> &Project,
    ) -> Self {
        let target = Target::start();
        let written = import(&project, &format!("{operation} --json {options}")).ok().json();
        let folder = written["handlers"][0]["folder"].as_str().unwrap();
        let manifest = format!("{folder}/handler.toml");
        project.write(&manifest, format!("settle = \"100ms\"\n{}", project.read(&manifest)));
        let built = project.run(&["--json", "handler", "build", folder]).ok().json();
        project
            .register(built["file"].as_str().unwrap().as_ref())
            .connection("shop", &target.url());
        let pin = &built["digest"];
        project.config(&format!("[actions.it]\npin = {pin}\nconnection = \"shop\"\n{settings}"));

        let replies = Arc::new(Mutex::new((Response::new(500, ""), Response::new(500, ""))));
        let shared = replies.clone();
        target.route("GET /*", move |_| shared.lock().0.clone());
        let reply = Arc::new(Mutex::new(json!({ "result": { "id": 5 } })));
        let written = Arc::new(Mutex::new(Vec::new()));
        for method in ["POST", "PUT", "PATCH", "DELETE"] {
            let (shared, reply, written) = (replies.clone(), reply.clone(), written.clone());
            target.route(&format!("{method} /*"), move |request| {
                written.lock().push(request.path.clone());
                let mut replies = shared.lock();
                replies.0 = replies.1.clone();
                Response::json(reply.lock().clone())
            });
        }
        let ada = project.person("ada", &[]);
        let (key, server) = (project.agent("bot"), policy(&project).serve());
        Self {
            target,
            replies,
            reply,
            written,
            agent: server.agent(&key),
            person: server.person(&ada),
            _running: (server, project),
        }
    }

    pub(super) fn reply_with(&self, body: Value) {
        *self.reply.lock() = body;
    }

    pub(super) fn propose(&self, params: Value, before: Response, after: Response) -> Reply {
        *self.replies.lock() = (before, after);
        self.agent.propose("it", params)
    }

    pub(super) fn last_write(&self) -> Request {
        self.target.writes().pop().unwrap()
    }
}
