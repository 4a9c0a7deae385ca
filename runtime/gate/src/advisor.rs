//! Shows what policy allowed to an outside classifier, which may send it to a person.
//!
//! Invariant: it can only add an escalation. Anything but a clear "no need" is one (P5).

use std::{path::Path, time::Duration};

use serde::Deserialize;
use serde_json::{Value, json};
use writgate_core::{
    intent::Intent,
    lifecycle::gate::Advice,
    limits::matches,
    proposal::Request,
    ruling::{ADVISOR, Escalation},
    text::{excerpt, suggest},
    time::Period,
};
use writgate_outbound::{
    TableError,
    endpoint::{Endpoint, Secrets, trusted_url},
};
use writgate_sandbox::Actions;

const REQUEST_VERSION: u32 = 1;
const MAX_REASON_CHARS: usize = 500;
/// The agent's request stays open meanwhile, and a stopping gate waits for it.
const MAX_TIMEOUT: Duration = Duration::from_secs(15);

/// The config's `[advisor]`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AdvisorConfig {
    url: String,
    actions: Option<Vec<String>>,
    #[serde(default = "default_timeout")]
    timeout: Period,
    pub approvers: Option<String>,
    pub credential: Option<String>,
    ca: Option<String>,
}

/// With the half second for a first read, it leaves an MCP call inside its four seconds.
fn default_timeout() -> Period {
    Period::seconds(2)
}

pub struct Advisor {
    endpoint: Endpoint,
    actions: Option<Vec<String>>,
    approvers: Option<String>,
}

impl Advisor {
    pub fn new(
        config: &AdvisorConfig,
        actions: &Actions,
        credentials: &Path,
    ) -> Result<Self, TableError> {
        let url = trusted_url(&config.url).map_err(|why| TableError::new("url", why))?;
        if config.timeout.0.is_zero() || config.timeout.0 > MAX_TIMEOUT {
            let message =
                format!("`timeout` must be above zero and {} at most", Period(MAX_TIMEOUT));
            return Err(TableError::new("timeout", message));
        }
        if config.actions.as_ref().is_some_and(Vec::is_empty) {
            return Err(TableError::new("actions", "list an action, or remove the line for all"));
        }
        let advised = actions.values().filter(|action| !action.spec.halt);
        let advised: Vec<_> = advised.map(|action| &*action.spec.name).collect();
        for pattern in config.actions.iter().flatten() {
            if !advised.iter().any(|name| matches(pattern, name)) {
                let message = format!(
                    "`{pattern}` matches no pinned action (a halt is never advised on); {}",
                    suggest(pattern, &advised)
                );
                return Err(TableError::new("actions", message));
            }
        }
        let secrets = Secrets {
            folder: credentials,
            ca: config.ca.as_deref(),
            credential: config.credential.as_deref(),
        };
        Ok(Self {
            endpoint: Endpoint::new(url, &secrets, config.timeout.0)?,
            actions: config.actions.clone(),
            approvers: config.approvers.clone(),
        })
    }

    pub(crate) fn covers(&self, action: &str) -> bool {
        self.actions.as_ref().is_none_or(|all| all.iter().any(|pattern| matches(pattern, action)))
    }

    pub(crate) async fn review(&self, intent: &Intent, request: &Request) -> Advice {
        let answer = self.endpoint.post(&question(intent, request)).await;
        let reason = match answer.and_then(|answer| objection(&answer)) {
            Ok(None) => return Advice::Passed,
            Ok(Some(objection)) => objection,
            Err(why) => {
                tracing::warn!(proposal_id = %intent.proposal_id, "the advisor failed: {why}");
                "The advisor gave no usable answer, so a person must decide.".into()
            }
        };
        Advice::Objected(self.escalation(&reason))
    }

    pub(crate) fn escalation(&self, reason: &str) -> Escalation {
        Escalation::of_one(ADVISOR, reason, self.approvers.clone())
    }
}

fn question(intent: &Intent, request: &Request) -> Value {
    json!({
        "version": REQUEST_VERSION,
        "proposal_id": intent.proposal_id,
        "intent_hash": intent.hash(),
        "agent": intent.agent.name,
        "attributes": intent.agent.attributes,
        "action": intent.action,
        "params": intent.params,
        "facts": intent.facts,
        "summary": intent.plan.as_ref().map(|plan| &plan.summary),
        "targets": intent.targets(),
        "reason": request.reason,
        "source": request.source,
        "session": request.session,
        "turn": request.turn,
        "actor": request.actor,
    })
}

/// Why a person must decide, if one must.
fn objection(answer: &Value) -> Result<Option<String>, String> {
    let reason = answer["reason"].as_str().map(str::trim).filter(|reason| !reason.is_empty());
    match (&answer["escalate"], reason) {
        (Value::Bool(false), _) => Ok(None),
        (Value::Bool(true), None) => Ok(Some("The advisor asks for a person.".into())),
        // Quoted, since a model may have written it from what the agent wrote.
        (Value::Bool(true), Some(reason)) => {
            let reason = excerpt(reason, MAX_REASON_CHARS).replace('"', "'");
            Ok(Some(format!("The advisor asks for a person, and says: \"{reason}\".")))
        }
        _ => Err("its reply has no `escalate` that is true or false".into()),
    }
}
