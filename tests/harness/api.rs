//! A blocking client of either listener.

use std::{ops::Index, sync::LazyLock};

use reqwest::{
    Method,
    blocking::{Client, RequestBuilder},
    header::HeaderMap,
    redirect,
};
use serde_json::{Value, json};

use super::{PATIENCE, poll};

static HTTP: LazyLock<Client> = LazyLock::new(|| {
    let client = Client::builder().no_proxy().tls_certs_only([]).redirect(redirect::Policy::none());
    // A port that one test's server gave up may be the next one's.
    client.pool_max_idle_per_host(0).timeout(PATIENCE).build().unwrap()
});

#[derive(Clone)]
pub(crate) struct Api {
    url: String,
    key: Option<String>,
    actor: Option<String>,
}

impl Api {
    pub(crate) fn new(url: &str, key: Option<&str>) -> Self {
        Self { url: url.into(), key: key.map(Into::into), actor: None }
    }

    /// The same agent, passing on a user's token.
    pub(crate) fn acting_for(&self, token: &str) -> Self {
        Self { actor: Some(token.into()), ..self.clone() }
    }

    /// For anything unusual; `Reply::to` sends it.
    pub(crate) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = HTTP.request(method, format!("{}{path}", self.url));
        let request =
            self.actor.iter().fold(request, |it, token| it.header("writgate-actor", token));
        self.key.iter().fold(request, RequestBuilder::bearer_auth)
    }

    #[track_caller]
    pub(crate) fn get(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::GET, path))
    }

    #[track_caller]
    pub(crate) fn delete(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::DELETE, path))
    }

    /// `body` is JSON, as a value or as the very text to send.
    #[track_caller]
    pub(crate) fn post(&self, path: &str, body: impl ToString) -> Reply {
        Reply::to(
            self.request(Method::POST, path)
                .header("content-type", "application/json")
                .body(body.to_string()),
        )
    }

    /// Proposes, and waits for an outcome or for `pending`.
    #[track_caller]
    pub(crate) fn propose(&self, action: &str, params: Value) -> Reply {
        self.propose_with(action, params, json!({}))
    }

    /// `fields` are further fields of the request, such as `idempotency_key`.
    #[track_caller]
    pub(crate) fn propose_with(&self, action: &str, params: Value, fields: Value) -> Reply {
        let mut body = json!({ "action": action, "params": params, "reason": "A test" });
        body.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        self.post("/v1/proposals?wait=45", body)
    }

    /// Proposes without waiting.
    #[track_caller]
    pub(crate) fn submit(&self, action: &str, params: Value) -> Reply {
        self.post(
            "/v1/proposals",
            json!({ "action": action, "params": params, "reason": "A test" }),
        )
    }

    #[track_caller]
    pub(crate) fn show(&self, id: &str) -> Reply {
        self.get(&format!("/v1/proposals/{id}"))
    }

    #[track_caller]
    pub(crate) fn await_state(&self, id: &str, state: &str) -> Reply {
        let reached = poll(|| {
            Some(self.show(id)).filter(|reply| reply["state"] == state || reply["final"] == true)
        });
        reached.unwrap_or_else(|| self.show(id)).assert_state(state)
    }

    /// Approves what this person is shown, and waits for the outcome.
    #[track_caller]
    pub(crate) fn approve(&self, id: &str) -> Reply {
        let shown = self.show(id);
        let shown = json!({ "intent_hash": shown["intent_hash"], "round": shown["round"] });
        self.post(&format!("/v1/proposals/{id}/approve?wait=45"), shown)
    }

    #[track_caller]
    pub(crate) fn deny(&self, id: &str, note: &str) -> Reply {
        self.post(&format!("/v1/proposals/{id}/deny"), json!({ "note": note }))
    }

    #[track_caller]
    pub(crate) fn recheck(&self, id: &str) -> Reply {
        self.post(&format!("/v1/proposals/{id}/recheck?wait=45"), json!({}))
    }

    #[track_caller]
    pub(crate) fn resolve(&self, id: &str, happened: bool) -> Reply {
        self.post(&format!("/v1/proposals/{id}/resolve"), json!({ "happened": happened }))
    }
}

/// `reply["field"]` reads its JSON.
#[derive(Clone, Debug)]
pub(crate) struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    /// Null where the body is not JSON.
    pub json: Value,
}

impl Reply {
    #[track_caller]
    pub(crate) fn to(request: RequestBuilder) -> Self {
        let response = request.send().unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let text = response.text().unwrap();
        Self { status, headers, json: serde_json::from_str(&text).unwrap_or_default(), text }
    }

    #[track_caller]
    pub(crate) fn id(&self) -> String {
        let Some(id) = self["proposal_id"].as_str() else {
            panic!("no proposal in {} {}", self.status, self.text)
        };
        id.into()
    }

    #[track_caller]
    pub(crate) fn assert_status(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.text);
        self
    }

    #[track_caller]
    pub(crate) fn assert_state(self, state: &str) -> Self {
        assert_eq!(self["state"], state, "{} {}", self.status, self.text);
        self
    }

    #[track_caller]
    pub(crate) fn assert_code(self, code: &str) -> Self {
        assert_eq!(self["code"], code, "{} {}", self.status, self.text);
        self
    }
}

impl Index<&str> for Reply {
    type Output = Value;

    fn index(&self, field: &str) -> &Value {
        &self.json[field]
    }
}
