//! The OpenAPI schemas of the types that JSON has as text.
//!
//! Other types derive `ToSchema`, which publishes their doc comments in `/openapi.json`.

use std::borrow::Cow;

use utoipa::{
    PartialSchema, ToSchema,
    openapi::{KnownFormat, ObjectBuilder, RefOr, Schema, SchemaFormat, Type},
};

use crate::{
    digest::Digest,
    names::{BatchId, ProposalId},
    proposal::State,
    time::Timestamp,
};

macro_rules! text_schema {
    ($type:ty as $name:literal, $keyword:ident = $value:expr) => {
        impl PartialSchema for $type {
            fn schema() -> RefOr<Schema> {
                ObjectBuilder::new().schema_type(Type::String).$keyword(Some($value)).into()
            }
        }

        impl ToSchema for $type {
            fn name() -> Cow<'static, str> {
                $name.into()
            }
        }
    };
}

text_schema!(Digest as "Digest", pattern = "^sha256:[0-9a-f]{64}$");
text_schema!(ProposalId as "ProposalId", format = SchemaFormat::Custom("uuid".into()));
text_schema!(BatchId as "BatchId", format = SchemaFormat::Custom("uuid".into()));
text_schema!(State as "State", enum_values = State::ALL.map(State::as_str));
text_schema!(Timestamp as "Time", format = SchemaFormat::KnownFormat(KnownFormat::DateTime));
