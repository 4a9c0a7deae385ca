//! A core module that many components hold, such as the interpreter of declared handlers. It is kept,
//! stored and compiled once, and each component's digest still covers it.

use std::{
    borrow::Cow,
    sync::{Arc, Mutex, PoisonError, Weak},
};

use wasm_encoder::{ComponentSection, ComponentSectionId, CustomSection, RawSection};
use wasmparser::{BinaryReader, Parser, Payload};
use writgate_core::digest::Digest;

/// A module says that it is shared by starting with a custom section of this name.
pub(super) const MARK: &str = "writgate-shared";
/// In a thin file, this custom section holds the digest of the module whose place it takes.
const STAND_IN: &str = "writgate:shared-module@1";
/// The magic number and the version.
const HEADER_BYTES: usize = 8;

/// A component's bytes.
pub(crate) enum Code {
    Whole(Vec<u8>),
    Split(Split),
}

pub(crate) struct Split {
    before: Vec<u8>,
    pub(crate) module: Arc<SharedModule>,
    after: Vec<u8>,
}

pub(crate) struct SharedModule {
    pub(crate) digest: Digest,
    pub(crate) bytes: Vec<u8>,
}

impl Code {
    pub(super) fn of(component: Vec<u8>) -> Self {
        Split::of(&component).map_or(Self::Whole(component), Self::Split)
    }

    pub(super) fn bytes(&self) -> Cow<'_, [u8]> {
        match self {
            Self::Whole(bytes) => bytes.into(),
            Self::Split(split) => split.with(&module_section(&split.module.bytes)).into(),
        }
    }
}

impl Split {
    fn of(component: &[u8]) -> Option<Self> {
        // The import that replaces the module needs a core type, which would renumber any others.
        if sections(component).any(|section| section.id == ComponentSectionId::CoreType as u8) {
            return None;
        }
        let found = sections(component).find(|section| {
            section.id == ComponentSectionId::CoreModule as u8 && is_marked(section.content)
        })?;
        // A length that is spelt with spare bytes would not come back the same.
        let mut header = vec![found.id];
        wasm_encoder::Encode::encode(&found.content.len(), &mut header);
        let is_exact = found.before.len() + header.len() + found.content.len() + found.after.len()
            == component.len();
        is_exact.then(|| Self {
            before: found.before.into(),
            module: SharedModule::of(found.content),
            after: found.after.into(),
        })
    }

    /// The component, with these sections in place of the shared module.
    pub(crate) fn with(&self, sections: &[u8]) -> Vec<u8> {
        [&self.before, sections, &self.after].concat()
    }

    /// The component, with the module's digest in place of the module.
    pub(crate) fn thin(&self) -> Vec<u8> {
        let digest = self.module.digest.to_string();
        self.with(&encoded(&CustomSection {
            name: STAND_IN.into(),
            data: digest.as_bytes().into(),
        }))
    }
}

/// A component that was stored without its shared module.
pub(crate) struct Thin<'a> {
    pub(crate) module: Digest,
    stand_in: Section<'a>,
}

impl<'a> Thin<'a> {
    pub(crate) fn read(file: &'a [u8]) -> Option<Self> {
        sections(file).filter(|section| section.id == 0).find_map(|stand_in| {
            let mut content = BinaryReader::new(stand_in.content, 0);
            (content.read_string().ok()? == STAND_IN).then_some(())?;
            let digest = content.read_bytes(content.bytes_remaining()).ok()?;
            Some(Self { module: str::from_utf8(digest).ok()?.parse().ok()?, stand_in })
        })
    }

    pub(crate) fn with_module(&self, module: &[u8]) -> Vec<u8> {
        [self.stand_in.before, &module_section(module), self.stand_in.after].concat()
    }
}

impl SharedModule {
    /// Hundreds of open packages then hold one copy, which is hashed once.
    fn of(bytes: &[u8]) -> Arc<Self> {
        static OPEN: Mutex<Vec<Weak<SharedModule>>> = Mutex::new(Vec::new());
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        open.retain(|module| module.strong_count() > 0);
        let known = open.iter().filter_map(Weak::upgrade).find(|module| module.bytes == bytes);
        known.unwrap_or_else(|| {
            let module = Arc::new(Self { digest: Digest::of(bytes), bytes: bytes.into() });
            open.push(Arc::downgrade(&module));
            module
        })
    }
}

fn is_marked(module: &[u8]) -> bool {
    let first = Parser::new(0).parse_all(module).nth(1);
    matches!(first, Some(Ok(Payload::CustomSection(section))) if section.name() == MARK)
}

fn module_section(module: &[u8]) -> Vec<u8> {
    encoded(&RawSection { id: ComponentSectionId::CoreModule as u8, data: module })
}

fn encoded(section: &impl ComponentSection) -> Vec<u8> {
    let mut bytes = Vec::new();
    section.append_to_component(&mut bytes);
    bytes
}

struct Section<'a> {
    id: u8,
    before: &'a [u8],
    content: &'a [u8],
    after: &'a [u8],
}

/// A component's own sections, up to the first that is damaged. What they hold is not read.
fn sections(component: &[u8]) -> impl Iterator<Item = Section<'_>> {
    let mut reader = BinaryReader::new(component.get(HEADER_BYTES..).unwrap_or_default(), 0);
    std::iter::from_fn(move || {
        let before = component.get(..HEADER_BYTES + reader.current_position())?;
        let id = reader.read_u8().ok()?;
        let length = reader.read_var_u32().ok()?;
        let content = reader.read_bytes(length as usize).ok()?;
        let after = component.get(HEADER_BYTES + reader.current_position()..)?;
        Some(Section { id, before, content, after })
    })
}
