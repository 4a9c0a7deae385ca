//! The JSON that the listeners take and give, declared once for server, client and OpenAPI.
//!
//! Doc comments on these types are published in `/openapi.json`. Whatever an agent may see is in
//! [`agents`], or is an [`ErrorBody`]; the other modules are for the people's listener only.

pub mod agents;
pub mod batches;
pub mod in_force;
pub mod people;
pub mod status;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use writgate_core::{audit::AuditId, code::Code};
use writgate_schema::FieldError;

/// A request that was not taken.
#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Error)]
pub struct ErrorBody {
    #[schema(value_type = String)]
    pub code: Code,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<i64>)]
    pub audit_id: Option<AuditId>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<FieldError>,
}
