//! Turns Rust values into the host's `value`.

use crate::{Value, host::types::NamedValue};

macro_rules! from {
    ($($source:ty => $case:ident),+) => {$(
        impl From<$source> for Value {
            fn from(value: $source) -> Self {
                Self::$case(value.into())
            }
        }
    )+};
}

from!(bool => Flag, &str => Text, String => Text, &String => Text, Vec<String> => Texts);
from!(u8 => Integer, u16 => Integer, u32 => Integer, i32 => Integer, i64 => Integer);

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Nothing, Into::into)
    }
}

pub(crate) fn named(
    values: impl IntoIterator<Item = (impl Into<String>, Value)>,
) -> Vec<NamedValue> {
    values.into_iter().map(|(name, value)| NamedValue { name: name.into(), value }).collect()
}
