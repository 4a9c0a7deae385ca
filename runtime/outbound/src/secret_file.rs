//! Reads a secret from its file. Callers read on every use, so replacing the file needs no restart.

use std::{fs, io, path::Path};

use secrecy::{ExposeSecret, SecretString};

/// Why [`read_checked`] gave no secret. The text follows the file's name in a message.
#[derive(Debug, thiserror::Error)]
pub enum SecretFileError {
    #[error("cannot be read: {0}")]
    Unreadable(#[from] io::Error),
    #[error("is not a plain file")]
    NotPlain,
    #[error("is too large")]
    TooLarge,
    #[error("is empty")]
    Empty,
}

/// For a file of keys, whose mistakes are reported by the number of their line.
pub fn read_verbatim(path: &Path) -> io::Result<SecretString> {
    fs::read_to_string(path).map(SecretString::from)
}

/// Drops the byte order mark and line ends that editors add. Spaces stay: a password may have them.
pub fn read(path: &Path) -> io::Result<SecretString> {
    let text = read_verbatim(path)?;
    Ok(text.expose_secret().trim_start_matches('\u{feff}').trim_matches(['\r', '\n']).into())
}

/// Like [`read`], for a token or key, which has no spaces around it.
pub fn read_token(path: &Path) -> io::Result<String> {
    Ok(read(path)?.expose_secret().trim().into())
}

/// Like [`read`], but refuses a blank file, and a named pipe, which would block for good.
pub fn read_checked(path: &Path, max_bytes: Option<u64>) -> Result<SecretString, SecretFileError> {
    let file = fs::metadata(path)?;
    if !file.is_file() {
        return Err(SecretFileError::NotPlain);
    }
    if max_bytes.is_some_and(|max| file.len() > max) {
        return Err(SecretFileError::TooLarge);
    }
    let secret = read(path)?;
    if secret.expose_secret().trim().is_empty() { Err(SecretFileError::Empty) } else { Ok(secret) }
}
