//! Values on their way to and from PostgreSQL.

use std::{borrow::Cow, error::Error};

use bytes::BytesMut;
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};

use crate::sql::Cell;

type BoxedError = Box<dyn Error + Send + Sync>;

/// PostgreSQL's text cannot hold NUL, and one in an agent's text must not fail everybody's commit.
/// So NUL travels as this and `0`, and this itself as this and `1`.
const ESCAPE: char = '\u{1}';

fn escape(text: &str) -> Cow<'_, str> {
    if text.bytes().all(|byte| byte > ESCAPE as u8) {
        return text.into();
    }
    text.replace(ESCAPE, "\u{1}1").replace('\0', "\u{1}0").into()
}

fn unescape(text: &str) -> String {
    if !text.contains(ESCAPE) {
        return text.into();
    }
    text.replace("\u{1}0", "\0").replace("\u{1}1", "\u{1}")
}

/// The value as a part of a statement's text. Whatever it holds, that has only hex digits of it.
pub(super) fn literal(cell: &Cell) -> String {
    match cell {
        Cell::Null => "NULL".into(),
        Cell::Integer(number) => number.to_string(),
        Cell::Text(text) => {
            format!("convert_from(decode('{}', 'hex'), 'UTF8')", hex::encode(&*escape(text)))
        }
        Cell::Bytes(bytes) => format!("decode('{}', 'hex')", hex::encode(bytes)),
    }
}

impl ToSql for Cell<'_> {
    fn to_sql(&self, wanted: &Type, out: &mut BytesMut) -> Result<IsNull, BoxedError> {
        match self {
            Cell::Null => Ok(IsNull::Yes),
            Cell::Integer(number) if *wanted == Type::INT4 => {
                i32::try_from(*number)?.to_sql(wanted, out)
            }
            Cell::Integer(number) => number.to_sql_checked(wanted, out),
            Cell::Text(text) => escape(text).to_sql_checked(wanted, out),
            Cell::Bytes(bytes) => bytes.to_sql_checked(wanted, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl FromSql<'_> for Cell<'static> {
    fn from_sql(found: &Type, bytes: &[u8]) -> Result<Self, BoxedError> {
        Ok(match *found {
            Type::INT8 => Cell::Integer(i64::from_sql(found, bytes)?),
            Type::INT4 => Cell::Integer(i32::from_sql(found, bytes)?.into()),
            Type::BOOL => bool::from_sql(found, bytes)?.into(),
            Type::TEXT => unescape(str::from_utf8(bytes)?).into(),
            Type::BYTEA => Cell::Bytes(bytes.into()),
            Type::VOID => Cell::Null,
            _ => return Err(format!("the store reads no values of type {found}").into()),
        })
    }

    fn from_sql_null(_: &Type) -> Result<Self, BoxedError> {
        Ok(Cell::Null)
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_travels_without_nul_and_comes_back_the_same() {
        let alphabet = ['\0', ESCAPE, '0', '1'];
        for number in 0..1024 {
            let text: String = (0..5).map(|place| alphabet[number >> (2 * place) & 3]).collect();
            assert!(!escape(&text).contains('\0'));
            assert_eq!(unescape(&escape(&text)), text);
        }
    }
}
