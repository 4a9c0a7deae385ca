//! Gives a `@clears` field the fields that its enum names.

use writgate_core::text::suggest;

use super::json_name;
use crate::{Clearable, Declared, DeclaredField, Shape, annotations::Mistake};

/// `record` has all the fields of the record that `field` stands in.
pub(super) fn shape(field: &DeclaredField, record: &[DeclaredField]) -> Result<Shape, Mistake> {
    let cases = cases(&field.declared).ok_or_else(|| {
        Mistake::new(
            "`@clears` does not fit this field's type",
            "make it an `option<list<E>>`, where the enum `E` has a case for each field that can \
             be cleared",
        )
    })?;
    let others = record.iter().filter(|other| other.wit_name != field.wit_name);
    let optional: Vec<_> = others
        .filter(|other| matches!(other.declared, Declared::Option(_)))
        .map(|other| other.wit_name.trim_start_matches('%'))
        .collect();
    let clearable = cases.iter().map(|case| match optional.as_slice() {
        optional if optional.contains(&case.as_str()) => {
            Ok(Clearable { name: json_name(case), wit_name: case.clone() })
        }
        optional => Err(Mistake::new(
            format!(
                "`{case}` is not another optional field of this record, so it cannot be cleared"
            ),
            match optional {
                [] => "make that field an `option`".into(),
                _ => suggest(case, optional),
            },
        )),
    });
    clearable.collect::<Result<_, _>>().map(Shape::Clears)
}

fn cases(declared: &Declared) -> Option<&[String]> {
    let Declared::Option(list) = declared else { return None };
    let Declared::List(item) = &**list else { return None };
    let Declared::Enum(cases) = &**item else { return None };
    Some(cases)
}
