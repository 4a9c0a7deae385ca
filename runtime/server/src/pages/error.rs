//! What a page's handler returns.

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use writgate_core::code::Code;
use writgate_gate::Refusal;

use crate::wire::Refused;

pub(super) type Page = Result<Response, PageError>;

/// A refusal, which the pages' middleware turns into an error page.
#[derive(Clone)]
pub(super) struct PageError {
    pub status: StatusCode,
    pub code: Code,
    pub message: String,
}

impl From<Refusal> for PageError {
    fn from(refusal: Refusal) -> Self {
        Self {
            code: refusal.code.clone(),
            message: refusal.message.clone(),
            status: Refused(refusal).into_response().status(),
        }
    }
}

impl IntoResponse for PageError {
    fn into_response(self) -> Response {
        (self.status, axum::Extension(self)).into_response()
    }
}
