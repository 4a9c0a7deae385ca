//! Runs the language's own compiler, and packs what it wrote.

mod compilers;
mod tools;
mod unused_steps;

use std::path::{Path, PathBuf};

use writgate_problem::{CommandCode, Problem};

use self::tools::Toolchain;
use super::{Packed, language::Language, pack};

/// `on_compile` is given the source file, once the checks have passed and before the compiler starts.
pub fn build(
    folder: &Path,
    output: Option<PathBuf>,
    on_compile: impl FnOnce(&str),
) -> Result<Packed, Problem> {
    let (manifest, wit) = (pack::read_manifest(folder)?, folder.join("wit"));
    // Check the WIT and manifest first: a compiler is slower, and does not check bounds.
    let (schema, steps) = writgate_sandbox::check_source(&wit, &manifest)?;
    let language = Language::of(folder).ok_or_else(|| {
        let sources = "src/lib.rs, src/handler.py or src/handler.ts";
        Problem::bad_input(
            CommandCode::UnknownLanguage,
            format!("{} has no {sources}", folder.display()),
        )
        .help("compile it with its own tools, then run `writgate handler pack FILE`")
    })?;
    if language != Language::Rust {
        writgate_sandbox::check_world_imports(&wit, &manifest)?;
    }

    unused_steps::check(folder, language, &steps)?;

    let tools = Toolchain::in_folder(folder, language)?;
    on_compile(language.source());
    let code = match language {
        Language::Rust => compilers::rust(&tools),
        Language::Python => compilers::python(&tools),
        Language::Typescript => compilers::typescript(&tools, &schema, &steps),
    };
    pack::pack(&code?, folder, output)
}
