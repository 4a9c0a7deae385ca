//! The demo's project: a temporary folder, a node that serves it, an agent and a person.

use std::{fs, path::PathBuf, time::Duration};

use miette::{IntoDiagnostic, Result, miette};
use serde::Serialize;
use serde_json::Value;
use tempfile::TempDir;
use writgate_admin::init;
use writgate_config::{
    Config, Holder, Paths, PathsTable,
    files::{self, Readers},
    random_token,
};
use writgate_core::{audit::Head, caps::Caps, digest::Digest};
use writgate_node::{Node, Options};
use writgate_outbound::http;
use writgate_problem::FileResult;
use writgate_store::{AuditRecord, Store, StoreError, Verdict};

use super::payments::Payments;

pub(super) const REFUND: &str = "billing.refund.issue";
const GUARD_FILE: &str = "refunds-open";
const LINK_LIFE: Duration = Duration::from_secs(24 * 3600);
const TIMEOUT: Duration = Duration::from_secs(60);

const POLICY: &str = r#"@id("support-refunds")
permit (principal == Agent::"support-bot", action == Action::"billing.refund.issue", resource);

@id("large-refunds") @escalate("Refunds above $50 need a person") @approvers("finance")
forbid (principal, action == Action::"billing.refund.issue", resource)
when { context.params.amount > 5000 };
"#;

/// Appended to the config, which ends in the connection's table.
const GUARD: &str = r#"guards = ["refunds-open"]

[guards.refunds-open]
kind = "file"
path = "refunds-open"
"#;

const LIMIT: &str = r#"
[[limits]]
name = "daily-refunds"
actions = ["billing.refund.issue"]
per = "agent"
sum = "amount"
max = 50000
window = "24h"
"#;

pub struct Project {
    pub(crate) agent: Caller,
    pub(crate) person: Caller,
    pub(crate) payments: Payments,
    node: Node,
    store: Store,
    /// The config without the guard and the limit.
    tables: String,
    paths: Paths,
    folder: TempDir,
}

impl Project {
    pub async fn start() -> Result<Self> {
        let folder = TempDir::with_prefix("writgate-demo-")
            .or_cannot("create a folder in", &std::env::temp_dir())?;
        let config = folder.path().join(writgate_config::FILE_NAME);
        init::create_project(&config, &init::Layout::default())?;
        let paths = PathsTable::default().relative_to(&config);

        let token = random_token("demo_")?;
        let payments = Payments::start(&token).await?;
        files::create(&paths.credentials.join("payments_token"), token.as_bytes(), Readers::Owner)?;
        files::replace(&paths.policies.join("rules.cedar"), POLICY.as_bytes())?;
        let handler =
            paths.registry().resolve("stripe-refund", &Caps::default()).into_diagnostic()?;
        let (agent, person) =
            (random_token(Holder::Agent.prefix())?, random_token(Holder::Person.prefix())?);
        let tables = tables(&agent, &person, handler.digest, &payments.url);
        files::replace(&config, tables.as_bytes())?;

        let node = Node::start(Options { config: config.clone(), ..Options::default() }).await?;
        let [agents, people] =
            node.urls().ok_or_else(|| miette!("the demo's server has no listeners"))?;
        Ok(Self {
            agent: Caller::new(agents, agent)?,
            person: Caller::new(people, person)?,
            store: Config::load(&config)?.store()?.open_existing()?,
            payments,
            node,
            tables,
            paths,
            folder,
        })
    }

    pub async fn stop(self) {
        self.node.stop().await;
    }

    /// Puts the guard into the config, with the limit or without, and reloads.
    pub(super) async fn add_guard(&mut self, with_limit: bool) -> Result<()> {
        let tables = [self.tables.as_str(), GUARD, if with_limit { LIMIT } else { "" }].concat();
        files::replace(&self.path(writgate_config::FILE_NAME), tables.as_bytes())?;
        self.node.reload().await
    }

    /// A link that logs the person in.
    pub(super) fn login_url(&self) -> Result<String> {
        let (login, _) = Config::load(&self.path(writgate_config::FILE_NAME))?.login()?;
        let ticket = login.ticket(&self.person.key, self.store.now() + LINK_LIFE);
        Ok(format!("{}/login/link?ticket={}", self.person.url, ticket.into_diagnostic()?))
    }

    pub(super) fn switch_guard(&self, state: &str) -> Result<()> {
        let path = self.path(GUARD_FILE);
        Ok(fs::write(&path, state).or_cannot("write", &path)?)
    }

    /// Does what an attacker could do who can write to the store and has no signing key.
    pub(super) fn put_back_as_approved(&self, id: &str) -> Result<()> {
        let database = rusqlite::Connection::open(self.paths.store_path()).into_diagnostic()?;
        let sql = "UPDATE agenda SET queue = 'approved' WHERE proposal_id = ?1";
        database.execute(sql, [id]).map(drop).into_diagnostic()
    }

    /// The entries that verify, and whether those are all.
    pub(super) async fn audit_log(&self) -> Result<(Vec<AuditRecord>, Verdict)> {
        let mut records = Vec::new();
        let verdict = self.store.walk_audit(Head::of_empty_log(), |record| {
            records.push(record);
            Ok::<_, StoreError>(())
        });
        let verdict = verdict.await.into_diagnostic()?;
        Ok((records, verdict))
    }

    pub(super) async fn await_audit_entry(
        &self,
        fits: impl Fn(&AuditRecord) -> bool,
    ) -> Result<AuditRecord> {
        let search = async {
            loop {
                match self.audit_log().await?.0.into_iter().find(&fits) {
                    Some(record) => return Ok(record),
                    None => tokio::time::sleep(Duration::from_millis(25)).await,
                }
            }
        };
        let missing = |_| miette!("the audit log never got the entry that the story expects");
        tokio::time::timeout(TIMEOUT, search).await.map_err(missing)?
    }

    fn path(&self, file: &str) -> PathBuf {
        self.folder.path().join(file)
    }
}

fn tables(agent_key: &str, person_key: &str, pin: Digest, payments_url: &str) -> String {
    let (agent, person) = (Digest::of(agent_key), Digest::of(person_key));
    format!(
        r#"[listen]
agents = "127.0.0.1:0"
people = "127.0.0.1:0"

[agents.support-bot]
keys = [{{ hash = "{agent}" }}]

[people.owner]
groups = ["finance"]
keys = [{{ hash = "{person}" }}]

[actions."{REFUND}"]
connection = "payments"
settings = {{ currency = "usd" }}
pin = "{pin}"

[connections.payments]
kind = "http"
url = "{payments_url}"
auth = {{ kind = "bearer", credential = "payments_token" }}
"#
    )
}

/// An agent or a person, at their listener.
pub(super) struct Caller {
    http: reqwest::Client,
    pub url: String,
    pub key: String,
}

#[derive(Serialize)]
pub(super) struct Reply {
    pub status: u16,
    pub body: Value,
}

impl Caller {
    fn new(url: String, key: String) -> Result<Self> {
        let http =
            http::client_for(&url.parse().into_diagnostic()?, None).map_err(|why| miette!(why))?;
        Ok(Self { http: http.timeout(TIMEOUT).build().into_diagnostic()?, url, key })
    }

    /// Waits for an outcome, or for a person's turn.
    pub(super) async fn propose(&self, proposal: &Value) -> Result<Reply> {
        let route = if proposal["steps"].is_array() { "batches" } else { "proposals" };
        self.post(&format!("/v1/{route}?wait=45"), proposal).await
    }

    pub(super) async fn post(&self, path: &str, body: &Value) -> Result<Reply> {
        let request = self.http.post(format!("{}{path}", self.url)).json(body);
        let reply = request.bearer_auth(&self.key).send().await.into_diagnostic()?;
        Ok(Reply { status: reply.status().as_u16(), body: reply.json().await.into_diagnostic()? })
    }
}
