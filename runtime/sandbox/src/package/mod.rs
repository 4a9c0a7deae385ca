//! A packed handler: one component that also holds its manifest and its bounds.
//!
//! Invariant: a [`Package`] exists only where what was packed agrees with the component's real
//! types and imports, so its one digest covers everything that an operator reviews.

mod contract;
mod imports;
mod interpreted;
mod interpreter;
mod sections;
mod shared;
mod source;
mod types;

use std::{borrow::Cow, fmt, panic};

use serde::{Deserialize, Serialize};
use wit_component::DecodedWasm;
use wit_parser::{Resolve, WorldId};
use writgate_core::{caps::Caps, digest::Digest, text::visible_lines};
use writgate_schema::{DeclaredField, Schema, manifest::Manifest};

pub(crate) use self::shared::{Code, Split, Thin};
use self::{contract::Action, types::DocComments};
pub use self::{
    contract::HOST_WIT,
    source::{Source, pack},
};

/// A handler that has been checked, but not yet compiled.
#[derive(derive_more::Debug)]
#[debug("{} {} ({digest})", manifest.name, manifest.version)]
pub struct Package {
    pub digest: Digest,
    pub manifest: Manifest,
    pub schema: Schema,
    /// The interfaces whose functions it can call, such as `writgate:host/http@1.1.0`.
    pub imports: Vec<String>,
    pub(crate) code: Code,
    pub(crate) exports: Exports,
}

/// What the host needs in order to call the component.
#[derive(Clone)]
pub(crate) struct Exports {
    /// The name under which `action` is exported.
    pub(crate) interface: String,
    pub(crate) params: Vec<DeclaredField>,
    pub(crate) facts: Option<Vec<DeclaredField>>,
    pub(crate) is_read: bool,
}

/// The doc comments that compiling drops from the WIT, and the signatures that they belong to.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct PackedWit {
    signatures: Vec<String>,
    docs: DocComments,
}

/// Why something is not a handler. Each line names a place, a cause and a remedy.
#[derive(Debug, thiserror::Error)]
#[error("{}", visible_lines(.0))]
pub struct PackError(String);

impl PackError {
    fn new(cause: impl fmt::Display, remedy: impl fmt::Display) -> Self {
        Self(format!("{cause}; {remedy}"))
    }

    fn at(self, place: Option<impl fmt::Display>) -> Self {
        match place {
            Some(place) => Self(format!("{place}: {}", self.0)),
            None => self,
        }
    }
}

impl Package {
    pub fn open(bytes: impl Into<Vec<u8>>, caps: &Caps) -> Result<Self, PackError> {
        let bytes = bytes.into();
        Self::open_hashed(Digest::of(&bytes), bytes, caps)
    }

    /// For a caller that has just computed `digest` from these bytes.
    pub(crate) fn open_hashed(
        digest: Digest,
        bytes: Vec<u8>,
        caps: &Caps,
    ) -> Result<Self, PackError> {
        if bytes.len() > caps.component_bytes {
            return Err(PackError::new(
                format_args!(
                    "the component has {} bytes, and the limit is {}",
                    bytes.len(),
                    caps.component_bytes
                ),
                "make it smaller, or raise `component_bytes` under [caps]",
            ));
        }
        let (manifest, wit) = sections::read(&bytes)?;
        let manifest = parse_manifest(manifest)?;
        let wit: PackedWit = serde_json::from_str(wit).map_err(|error| {
            PackError::new(format_args!("the packed WIT is damaged ({error})"), "pack it again")
        })?;

        let (resolve, world) = decode_world(&bytes)?;
        let action = Action::exported_by(&resolve, world)?;
        if action.signatures() != wit.signatures {
            return Err(PackError::new(
                "the component's types are not those of the WIT that it is packed with",
                "compile it again from that WIT, then pack it",
            ));
        }
        let imports = imports::check(&resolve, world, &manifest, action.is_read)?;
        let (schema, exports) = action.declare(&wit.docs, &manifest)?;
        Ok(Self { digest, manifest, schema, imports, code: Code::of(bytes), exports })
    }

    pub fn bytes(&self) -> Cow<'_, [u8]> {
        self.code.bytes()
    }

    /// Whether this is a read action's handler, which exports `inspect` alone.
    pub fn is_read(&self) -> bool {
        self.exports.is_read
    }
}

fn parse_manifest(text: &str) -> Result<Manifest, PackError> {
    Manifest::parse(text).map_err(|error| {
        let before = error.span.and_then(|span| text.get(..span.start));
        let line = before.map(|text| format!(":{}", text.matches('\n').count() + 1));
        PackError(error.message).at(Some(format_args!("handler.toml{}", line.unwrap_or_default())))
    })
}

/// The imports and exports that the component really has.
fn decode_world(component: &[u8]) -> Result<(Resolve, WorldId), PackError> {
    // The decoder panics on some valid components that no WIT world describes.
    let cause = match panic::catch_unwind(|| wit_component::decode(component)) {
        Ok(Ok(DecodedWasm::Component(resolve, world))) => return Ok((resolve, world)),
        Ok(Ok(DecodedWasm::WitPackage(..))) => "it holds WIT and no code".to_owned(),
        Ok(Err(error)) => format!("{error:#}"),
        Err(_) => "no WIT world describes it".to_owned(),
    };
    Err(PackError::new(
        format_args!("the component cannot be used ({cause})"),
        "compile it again from the handler's WIT",
    ))
}
