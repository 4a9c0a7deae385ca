//! Compresses the long texts of proposals and of the audit log. Signatures cover the plain texts.

use std::cell::RefCell;

use zstd::bulk::{Compressor, Decompressor};

use crate::{Result, StoreError};

/// What most texts have in common. It is part of the stored format: one changed byte would make
/// every store unreadable.
const DICTIONARY: &[u8] = include_bytes!("schema/v2/dictionary.txt");
const LEVEL: i32 = 1;
/// As long as a plain text can be in either database.
const MAX_TEXT_BYTES: usize = 1 << 30;

thread_local! {
    // Making one takes longer than using it.
    static COMPRESSOR: RefCell<Option<Compressor<'static>>> =
        RefCell::new(Compressor::with_dictionary(LEVEL, DICTIONARY).ok());
    static DECOMPRESSOR: RefCell<Option<Decompressor<'static>>> =
        RefCell::new(Decompressor::with_dictionary(DICTIONARY).ok());
}

pub fn pack(text: &str) -> Result<Vec<u8>> {
    let packed = COMPRESSOR.with_borrow_mut(|it| it.as_mut()?.compress(text.as_bytes()).ok());
    packed.ok_or_else(|| StoreError::Unavailable("there is no memory to compress a text".into()))
}

/// Bytes that [`pack`] did not give are an empty text. That fails its signature, which names the row at fault.
pub fn unpack(bytes: &[u8]) -> String {
    let length = Decompressor::upper_bound(bytes).filter(|length| *length <= MAX_TEXT_BYTES);
    let plain = DECOMPRESSOR.with_borrow_mut(|it| it.as_mut()?.decompress(bytes, length?).ok());
    plain.and_then(|plain| String::from_utf8(plain).ok()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use writgate_core::digest::Digest;

    use super::*;

    #[test]
    fn the_dictionary_is_the_one_that_stores_were_written_with() {
        assert_eq!(Digest::of(DICTIONARY).short(), "e4a7eda41ceed1a2762f7433f8baabb3");
    }

    #[test]
    fn a_text_comes_back_whole_or_not_at_all() {
        for text in ["", "Nul \0 and שלום", &r#"{"action":"a"}"#.repeat(100_000)] {
            let packed = pack(text).unwrap();
            assert_eq!(unpack(&packed), text);
            assert_eq!(unpack(&packed[..packed.len() - 1]), "");
        }
    }
}
