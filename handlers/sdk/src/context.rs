//! What the host knows about this call, and the operator's log.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;

use crate::{Json, Result, failure, host};

/// One of the settings that `handler.toml` declares.
///
/// A `text` is a `String`, an `integer` an `i64`, a `flag` a `bool`, a `list` a `Vec<String>`, and
/// a `map` a `BTreeMap<String, Vec<String>>`.
pub fn setting<T: DeserializeOwned>(name: &str) -> Result<T> {
    let invalid = |error| failure!("invalid-setting", "The setting `{name}` is unusable: {error}");
    let mut settings: BTreeMap<String, Json> =
        serde_json::from_str(&host::context::settings()).map_err(invalid)?;
    let value = settings.remove(name).ok_or_else(|| {
        failure!("invalid-setting", "There is no setting `{name}`; declare it in handler.toml")
    })?;
    serde_json::from_value(value).map_err(invalid)
}

/// Put it into what a plan creates, so that `observe` can recognise that after a lost reply.
pub fn proposal_id() -> String {
    host::context::proposal_id()
}

/// Writes a line to the operator's log.
pub fn log(message: impl AsRef<str>) {
    host::log::log(host::log::Level::Info, message.as_ref());
}
