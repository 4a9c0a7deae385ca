//! Reads a guard: an outside switch that must be on for a write to leave.
//!
//! Invariant (P5): only a fresh, explicit "on" passes. No reading is kept, and every doubt refuses.

mod config;
mod home_assistant;
mod logbook;
mod own_account;

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use serde_json::Value as Json;
use writgate_core::{code::Code, plan::HttpReply, text::excerpt, time::Period, value::Failure};

pub use self::config::GuardConfig;
use self::home_assistant::HomeAssistant;
use crate::{
    Verdict,
    config::{Address, Lane},
    http::Http,
};

const MAX_FILE_BYTES: u64 = 1024;
const QUOTED_CHARS: usize = 60;
const ACCOUNT_UNKNOWN: (Verdict, &str) = (
    Verdict::Warning,
    "/api/websocket does not say whose token the gateway has; make sure that `people` does not list them",
);

pub(crate) struct Guard {
    name: String,
    timeout: Duration,
    source: Source,
    /// Its entity, path or file. A write that names it is refused, since it could switch the guard.
    id: String,
}

enum Source {
    HomeAssistant(HomeAssistant),
    Http(JsonSwitch),
    File(PathBuf),
}

/// Why a guard does not count as on.
enum Refusal {
    Off,
    /// Neither on nor off. It holds the state, if that is safe to quote.
    Unknown(Option<String>),
    Unavailable,
    Missing,
    Unreadable(String),
    Slow,
    Unreachable(String),
    NotByPerson(&'static str),
    NotLogged,
}

impl Guard {
    pub(crate) async fn check(&self) -> Result<(), Failure> {
        let reading = async {
            match &self.source {
                Source::HomeAssistant(entity) => entity.check().await,
                Source::Http(switch) => switch.check().await,
                Source::File(path) => check_file(path).await,
            }
        };
        let Err(refusal) =
            tokio::time::timeout(self.timeout, reading).await.unwrap_or(Err(Refusal::Slow))
        else {
            return Ok(());
        };
        let (code, what) = match refusal {
            Refusal::Off => (Code::GuardOff, "is off; a person must switch it on".into()),
            Refusal::Unknown(None) => (Code::GuardUnknown, "holds neither `on` nor `off`".into()),
            Refusal::Unknown(Some(state)) => (
                Code::GuardUnknown,
                format!("is neither on nor off but `{}`", excerpt(&state, QUOTED_CHARS)),
            ),
            Refusal::Unavailable => (Code::GuardUnavailable, "is unavailable".into()),
            Refusal::Missing => (Code::GuardMissing, "does not exist where the config says".into()),
            Refusal::Unreadable(why) => (Code::GuardUnreadable, format!("cannot be read: {why}")),
            Refusal::Slow => {
                (Code::GuardSlow, format!("did not answer in time (it has {})", Period(self.timeout)))
            }
            Refusal::Unreachable(why) => (Code::GuardUnreachable, format!("cannot be reached: {why}")),
            Refusal::NotByPerson(how) => (
                Code::GuardNotSetByPerson,
                format!(
                    "counts as off, because {how}; a listed person must switch it off and on again"
                ),
            ),
            Refusal::NotLogged => (
                Code::GuardNotSetByPerson,
                "counts as off, because Home Assistant's logbook does not show who switched it on; \
                 wait a few seconds if that was just now, or else a listed person must switch it off \
                 and on again"
                    .into(),
            ),
        };
        Err(Failure::new(code, format!("the guard `{}` {what}", self.name)))
    }

    /// What `check --online` has to say against the gateway's own account, if anything.
    pub(crate) async fn check_account(&self) -> Option<(Verdict, &'static str)> {
        let Source::HomeAssistant(entity) = &self.source else { return None };
        tokio::time::timeout(self.timeout, entity.check_account())
            .await
            .unwrap_or(Some(ACCOUNT_UNKNOWN))
    }

    /// What a write to `url` may not name. A path means something only at the guard's own origin.
    pub(crate) fn name_at(&self, url: Option<&Address>) -> Option<&str> {
        match &self.source {
            Source::Http(switch)
                if url.is_none_or(|url| *switch.http.origin() != url.0.origin()) =>
            {
                None
            }
            _ => Some(&self.id),
        }
    }
}

/// A value in any JSON reply.
struct JsonSwitch {
    http: Arc<Http>,
    path: String,
    pointer: String,
    /// The one value that means on, where it is not `true` or "on".
    on: Option<Json>,
    /// A JSON pointer to who changed it, and the people whose "on" counts.
    changed_by: Option<(String, Vec<String>)>,
}

impl JsonSwitch {
    async fn check(&self) -> Result<(), Refusal> {
        let reply = json_of(&get(&self.http, &self.path).await?)?;
        match (reply.pointer(&self.pointer).ok_or(Refusal::Missing)?, &self.on) {
            (Json::Null, _) => return Err(Refusal::Unknown(Some("null".into()))),
            (value, Some(on)) if value == on => {}
            (_, Some(_)) | (Json::Bool(false), None) => return Err(Refusal::Off),
            (Json::Bool(true), None) => {}
            (Json::String(state), None) => check_word(state)?,
            (other, None) => return Err(Refusal::Unknown(Some(other.to_string()))),
        }
        let Some((pointer, people)) = &self.changed_by else { return Ok(()) };
        let is_listed = match reply.pointer(pointer) {
            Some(Json::String(id)) => people.contains(id),
            Some(Json::Number(id)) => people.contains(&id.to_string()),
            _ => return Err(Refusal::NotByPerson("the reply does not say who switched it on")),
        };
        is_listed
            .then_some(())
            .ok_or(Refusal::NotByPerson("whoever switched it on is not in its `people`"))
    }
}

async fn get(http: &Http, path: &str) -> Result<HttpReply, Refusal> {
    http.get(Lane::Write, path).await.map_err(|failure| match failure.code {
        Code::TargetTimeout => Refusal::Slow,
        Code::TargetUnreachable | Code::ReplyLost => Refusal::Unreachable(failure.message),
        _ => Refusal::Unreadable(failure.message),
    })
}

fn json_of(reply: &HttpReply) -> Result<Json, Refusal> {
    match reply.status {
        200 => serde_json::from_slice(&reply.body)
            .map_err(|_| Refusal::Unreadable("the reply is not JSON".into())),
        404 | 410 => Err(Refusal::Missing),
        status @ 502..=504 => Err(Refusal::Unreachable(format!("HTTP {status}"))),
        status => Err(Refusal::Unreadable(format!("HTTP {status}"))),
    }
}

fn check_word(state: &str) -> Result<(), Refusal> {
    match state.trim_start_matches('\u{feff}').trim().to_ascii_lowercase().as_str() {
        "on" => Ok(()),
        "off" => Err(Refusal::Off),
        "unavailable" => Err(Refusal::Unavailable),
        other => Err(Refusal::Unknown(Some(other.into()))),
    }
}

async fn check_file(path: &Path) -> Result<(), Refusal> {
    let unreadable = |error: io::Error| match error.kind() {
        io::ErrorKind::NotFound => Refusal::Missing,
        kind => Refusal::Unreadable(kind.to_string()),
    };
    let file = tokio::fs::metadata(path).await.map_err(unreadable)?;
    if !file.is_file() || file.len() > MAX_FILE_BYTES {
        return Err(Refusal::Unreadable("it must be a plain file that holds `on` or `off`".into()));
    }
    // A path that is wrong could lead to a secret, so what the file holds is not quoted.
    check_word(&tokio::fs::read_to_string(path).await.map_err(unreadable)?).map_err(|refusal| {
        match refusal {
            Refusal::Unknown(_) => Refusal::Unknown(None),
            other => other,
        }
    })
}
