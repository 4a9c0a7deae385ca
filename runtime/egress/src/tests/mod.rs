//! Tests of the whole crate, through its public surface, against servers on loopback.

mod config;
mod guards;
mod http;
mod mock;
mod smtp;

use std::{collections::BTreeMap, fs};

use serde::Deserialize;
use serde_json::json;
use tempfile::TempDir;
use writgate_core::{
    budget::CallMemory,
    caps::Caps,
    code::Code,
    digest::Digest,
    lifecycle::run::Cleared,
    names::ConnectionName,
    plan::{Fate, HttpRead, HttpReply, HttpRequest, Method, PlannedWrite, Sent},
    proposal::samples::{SPENT_FOR, cleared, spent},
    value::Failure,
};
use writgate_schema::routes::Routes;

use crate::{
    Connection, ConnectionConfig, Credentials, Egress, EgressError, GuardConfig, Lane, Socket,
};

const SECRET: &str = "tok/en+1234567890";
const REPLY_BYTES: usize = 1000;

#[derive(Deserialize)]
struct Tables {
    connections: BTreeMap<ConnectionName, ConnectionConfig>,
    #[serde(default)]
    guards: BTreeMap<String, GuardConfig>,
}

/// A config whose connection is `target`, and a folder with the credential `token`.
struct Rig {
    dir: TempDir,
    egress: Egress,
}

impl Rig {
    /// `keys` are those of `[connections.target]`; further tables may follow them.
    fn new(keys: &str) -> Self {
        Self::load(keys).unwrap()
    }

    fn load(keys: &str) -> Result<Self, EgressError> {
        let dir = TempDir::new().unwrap();
        fs::write(dir.path().join("token"), SECRET).unwrap();
        let mut tables: Tables = toml::from_str(&format!("[connections.target]\n{keys}")).unwrap();
        tables.guards.values_mut().for_each(|guard| guard.start_paths_at(dir.path()));
        let caps = Caps { reply_bytes: REPLY_BYTES, ..Caps::default() };
        let credentials = Credentials::at(dir.path().into());
        Ok(Self {
            egress: Egress::new(
                &tables.connections,
                &tables.guards,
                credentials,
                &caps,
                &Default::default(),
            )?,
            dir,
        })
    }

    fn http(url: &str, more: &str) -> Self {
        Self::new(&format!("kind = 'http'\nurl = '{url}'\n{more}"))
    }

    fn bearer(url: &str, more: &str) -> Self {
        Self::http(url, &format!("auth = {{ kind = 'bearer', credential = 'token' }}\n{more}"))
    }

    fn put(&self, file: &str, text: &str) {
        fs::write(self.dir.path().join(file), text).unwrap();
    }

    fn remove(&self, file: &str) {
        fs::remove_file(self.dir.path().join(file)).unwrap();
    }

    fn target(&self) -> &Connection {
        self.egress.connection("target").unwrap()
    }

    async fn read(&self, lane: Lane) -> Result<HttpReply, Failure> {
        self.read_granted_for("target", lane).await
    }

    async fn read_granted_for(&self, connection: &str, lane: Lane) -> Result<HttpReply, Failure> {
        let permit = spent(connection, vec![post("{}")]).read_permit();
        let get = request(Method::Get, "a", None);
        self.target()
            .read_http(&permit, lane, &routes(), HttpRead::Request(get), &CallMemory::unshared())
            .await
    }

    async fn send(&self, write: PlannedWrite) -> (Fate, Option<Sent>) {
        self.send_on(Socket::Pooled, cleared("target", write).await).await
    }

    async fn send_on(&self, socket: Socket, write: Cleared) -> (Fate, Option<Sent>) {
        let no_stops = || async { Ok(()) };
        self.target().send(write, &routes(), socket, &CallMemory::unshared(), no_stops).await
    }

    /// The code of the refusal of the plan's first write, or "on".
    async fn guards(&self, writes: Vec<PlannedWrite>) -> String {
        let permit = spent("target", writes).read_permit();
        self.target()
            .check_guards(&permit)
            .await
            .map_or_else(|failure| failure.code.to_string(), |()| "on".into())
    }
}

fn routes() -> Routes {
    let parse = |routes: &[&str]| routes.iter().map(|route| route.parse().unwrap()).collect();
    Routes {
        read: parse(&["GET /things/*"]),
        write: parse(&["POST /things/*", "MAIL"]),
        ..Routes::default()
    }
}

fn request(method: Method, id: &str, body: Option<&str>) -> HttpRequest {
    let path = vec!["things".into(), id.into()];
    HttpRequest { body: body.map(Into::into), ..HttpRequest::new(method, path) }
}

fn post(body: &str) -> PlannedWrite {
    PlannedWrite::Http(request(Method::Post, "a", Some(body)))
}

/// A fate in two words, such as "unknown reply-lost".
fn words(fate: &Fate) -> String {
    let fate = json!(fate);
    let words: Vec<_> = ["fate", "code"].iter().filter_map(|key| fate[key].as_str()).collect();
    words.join(" ")
}
