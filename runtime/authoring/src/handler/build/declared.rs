//! Builds a declared handler, which needs no compiler.

use std::{fs, path::Path};

use writgate_declared::{Contract, FILE, Mistake, Mistakes, compile};
use writgate_problem::{CommandCode, FileResult, Problem};
use writgate_sandbox::{Package, Source};

pub(super) fn build(folder: &Path, source: &Source) -> Result<Package, Problem> {
    let path = folder.join(FILE);
    let text = fs::read_to_string(&path).or_cannot("read", &path)?;
    let (Source { manifest, schema, steps, .. }, (params, facts)) = (source, source.types());
    let located = |Mistake { message, remedy, span }| {
        Problem::bad_input(CommandCode::BadHandler, message).help(remedy).at(&path, &text, span)
    };
    match compile(&text, &Contract { manifest, schema, params, facts, steps }) {
        Ok(compiled) => Ok(source.pack_programs(&compiled.programs, &compiled.interfaces)?),
        Err(Mistakes { first, further }) => {
            Err(located(first).with_related(further.into_iter().map(located)))
        }
    }
}
