//! A Home Assistant entity as a guard, and the evidence that a person switched it on.

use std::sync::Arc;

use serde_json::Value as Json;

use super::{Refusal, check_word, get, json_of, logbook, own_account::own_account};
use crate::{Verdict, http::Http};

/// What Home Assistant's own 404 says. Any other is a proxy's, or comes from a wrong `url`.
const NOT_FOUND: &str = "Entity not found.";

pub(super) struct HomeAssistant {
    pub(super) http: Arc<Http>,
    pub(super) entity: String,
    pub(super) people: Vec<String>,
}

impl HomeAssistant {
    /// What is wrong with the gateway's own account, if anything is.
    pub(super) async fn check_account(&self) -> Option<(Verdict, &'static str)> {
        let Some(own) = own_account(&self.http).await else { return Some(super::ACCOUNT_UNKNOWN) };
        if self.people.iter().any(|person| person.eq_ignore_ascii_case(&own.id)) {
            let message = "`people` lists the gateway's own account, whose \"on\" must not count; \
                           give the gateway an account of its own";
            return Some((Verdict::Error, message));
        }
        let message = "the gateway's account is an administrator; give it one that is not";
        own.is_admin.then_some((Verdict::Warning, message))
    }

    pub(super) async fn check(&self) -> Result<(), Refusal> {
        let entity = self.state().await?;
        check_word(
            entity["state"]
                .as_str()
                .ok_or(Refusal::Unreadable("the reply has no `state`".into()))?,
        )?;
        let context = &entity["context"];
        let Some(user) = context["user_id"].as_str().filter(|_| context["parent_id"].is_null())
        else {
            return Err(Refusal::NotByPerson(
                "an automation, a script or a restart switched it on",
            ));
        };
        // The context is that of the last update, which may have changed only an attribute.
        if !entity["last_changed"].is_string() || entity["last_changed"] != entity["last_updated"] {
            return Err(Refusal::NotByPerson(
                "it was updated after it was switched on, which hides who did that",
            ));
        }
        if !self.people.iter().any(|person| person.eq_ignore_ascii_case(user)) {
            return Err(Refusal::NotByPerson("whoever switched it on is not in its `people`"));
        }
        // A toggle helper never changes by itself, so its context is proof enough. A device can.
        if self.entity.starts_with("input_boolean.") {
            return Ok(());
        }
        logbook::check_switched_on(&self.http, &self.entity, &entity).await
    }

    async fn state(&self) -> Result<Json, Refusal> {
        let reply = get(&self.http, &format!("/api/states/{}", self.entity)).await?;
        if matches!(reply.status, 404 | 410)
            && !String::from_utf8_lossy(&reply.body).contains(NOT_FOUND)
        {
            let why =
                format!("HTTP {}, from something other than Home Assistant's API", reply.status);
            return Err(Refusal::Unreachable(why));
        }
        json_of(&reply)
    }
}
