//! Turns a handler's folder into a packed component: with the interpreter, or its language's compiler.

mod compilers;
mod declared;
mod tools;
mod unused_steps;

use std::path::{Path, PathBuf};

use writgate_problem::{CommandCode, Problem};
use writgate_sandbox::Source;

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
    let source = Source::read(&wit, &manifest)?;
    if folder.join(writgate_declared::FILE).is_file() {
        if let Some(other) = Language::of(folder).map(Language::source) {
            let message = format!("{} has both action.toml and {other}", folder.display());
            return Err(Problem::bad_input(CommandCode::UnknownLanguage, message)
                .help("a handler's steps stand in one of them; remove the other"));
        }
        return pack::save(declared::build(folder, &source)?, folder, output);
    }
    let language = Language::of(folder).ok_or_else(|| {
        let sources = "action.toml, src/lib.rs, src/handler.py or src/handler.ts";
        Problem::bad_input(
            CommandCode::UnknownLanguage,
            format!("{} has no {sources}", folder.display()),
        )
        .help("compile it with its own tools, then run `writgate handler pack FILE`")
    })?;
    if language != Language::Rust {
        source.check_world_imports()?;
    }

    unused_steps::check(folder, language, &source.steps)?;

    let tools = Toolchain::in_folder(folder, language)?;
    on_compile(language.source());
    let code = match language {
        Language::Rust => compilers::rust(&tools),
        Language::Python => compilers::python(&tools),
        Language::Typescript => compilers::typescript(&tools, &source.schema, &source.steps),
    };
    pack::pack(&code?, folder, output)
}
