//! The languages that `handler new` and `handler build` know.

use std::path::Path;

#[derive(Clone, Copy, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Language {
    Rust,
    Python,
    Typescript,
}

impl Language {
    /// Looks for the source file only, since a folder may also hold another language's build files.
    pub(super) fn of(folder: &Path) -> Option<Self> {
        [Self::Rust, Self::Python, Self::Typescript]
            .into_iter()
            .find(|each| folder.join(each.source()).is_file())
    }

    pub fn name(self) -> &'static str {
        self.into()
    }

    /// The file that holds a handler's steps.
    pub fn source(self) -> &'static str {
        match self {
            Self::Rust => "src/lib.rs",
            Self::Python => "src/handler.py",
            Self::Typescript => "src/handler.ts",
        }
    }

    /// The command that installs its compiler for WebAssembly, in a handler's folder.
    pub fn install(self) -> &'static str {
        match self {
            Self::Rust => "rustup target add wasm32-unknown-unknown",
            Self::Python => "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt",
            Self::Typescript => "npm install",
        }
    }
}
