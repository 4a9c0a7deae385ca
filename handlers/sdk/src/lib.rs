//! Write a Writgate handler in Rust.
//!
//! Describe the action in `wit/`, call [`handler!`], and write its steps as plain functions:
//!
//! ```ignore
//! use writgate_sdk::prelude::*;
//!
//! handler!();
//!
//! fn plan(params: Params) -> Result<Plan> {
//!     let request = Request::put(&["flags", &params.flag]).json(json!({ "on": params.on }));
//!     Ok(Plan::new(format!("Switch the flag {}", params.flag))
//!         .target(&params.flag)
//!         .write(request)
//!         .expect("on", equals(params.on)))
//! }
//!
//! fn observe(params: Params, _: Option<Receipt>) -> Result<Observation> {
//!     let flag: Json = Request::get(&["flags", &params.flag]).read()?.json()?;
//!     Ok(observed([("on", flag["on"].as_bool().into())]))
//! }
//! ```

mod additions;
mod context;
#[cfg(target_arch = "wasm32")]
mod heap;
mod http;
mod mail;
mod money;
mod plan;
mod sql;
mod undo;
mod value;

mod bindings {
    wit_bindgen::generate!({
        world: "imports",
        additional_derives: [PartialEq],
        generate_unused_types: true,
    });
}

/// The host package, as `wit-bindgen` renders it.
pub use bindings::writgate::host;
pub use context::{log, proposal_id, setting};
pub use host::bodies::Part;
pub use host::mail::MailHeaders;
pub use host::placeholders::{Place, Placeholder};
pub use host::types::{
    Check, Failure, HttpReply as Reply, HttpRequest as Request, Mail, Observation, Receipt,
    SqlStatement as Statement, Value, WritePlan as Plan,
};
pub use host::undo::Reversal;
pub use http::read_document;
pub use money::Money;
pub use plan::{absent, between, contains, equals, observed, one_of, send_all};
pub use serde_json::{Value as Json, json};
pub use sql::{Row, query};
pub use writgate_sdk_macros::handler;

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// All that a handler usually needs.
pub mod prelude {
    pub use crate::{
        Failure, Json, Mail, MailHeaders, Money, Observation, Part, Place, Placeholder, Plan,
        Receipt, Reply, Request, Result, Reversal, Row, Statement, Value, absent, between,
        contains, equals, fail, failure, handler, json, log, observed, one_of, proposal_id, query,
        read_document, send_all, setting,
    };
}

/// Makes a [`Failure`] from a kebab-case code and a message, written as for `format!`.
///
/// The agent reads the message: name the cause and, where there is one, the remedy.
#[macro_export]
macro_rules! failure {
    ($code:expr, $($message:tt)+) => {
        $crate::Failure { code: $code.into(), message: format!($($message)+) }
    };
}

/// Ends the step with a [`failure!`].
#[macro_export]
macro_rules! fail {
    ($($failure:tt)+) => {
        return Err($crate::failure!($($failure)+))
    };
}

/// What the code that `handler!` writes calls.
#[doc(hidden)]
pub mod glue {
    pub use wit_bindgen::{generate, rt};

    use crate::{Receipt, Result, host::log};

    pub fn apply() -> Result<Receipt> {
        crate::send_all().map(|_| Receipt { id: None })
    }

    /// A trap carries no text, so the host is told why just before it.
    pub fn report_panics() {
        std::panic::set_hook(Box::new(|panic| {
            let message = panic.payload_as_str().unwrap_or("no message");
            let place = panic.location().map(|place| format!(" at {place}")).unwrap_or_default();
            log::log(log::Level::Panic, &format!("panicked{place}: {message}"));
        }));
    }
}
