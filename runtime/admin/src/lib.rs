//! An operator's work on a project's files and store. None of it needs a running server.

pub mod audit;
pub mod backup;
pub mod check;
pub mod connections;
pub mod identities;
pub mod init;
pub mod pause;
pub mod proof;
pub mod signing_keys;

/// Who runs this command, for the audit log.
pub fn operator() -> String {
    let named = ["SUDO_USER", "USER"].into_iter().find_map(|name| std::env::var(name).ok());
    let user = named.unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()));
    format!("{user} (command line)")
}
