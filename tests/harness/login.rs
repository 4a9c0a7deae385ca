//! A `writgate connection login` that waits for its browser.

use std::{
    fs,
    io::Write,
    process::{Child, Stdio},
};

use tempfile::NamedTempFile;
use url::Url;

use super::{Project, eventually_some};

pub(crate) struct Login {
    child: Child,
    stderr: NamedTempFile,
    /// Where it asks the operator to go.
    pub url: Url,
}

impl Project {
    #[track_caller]
    pub(crate) fn begin_login(&self, connection: &str) -> Login {
        let stderr = NamedTempFile::new().unwrap();
        let mut command = self.command(&["connection", "login", connection, "--port", "0"]);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(stderr.reopen().unwrap());
        let mut child = command.spawn().unwrap();
        let url = eventually_some("it prints an address", || {
            let has_ended = child.try_wait().unwrap().is_some();
            let said = fs::read_to_string(stderr.path()).unwrap();
            assert!(!has_ended, "{said}");
            let (before, _) = said.split_once("Waiting")?;
            before.split_whitespace().last()?.parse().ok()
        });
        Login { child, stderr, url }
    }
}

impl Login {
    pub(crate) fn paste(&mut self, address: &str) -> &mut Self {
        writeln!(self.child.stdin.as_mut().unwrap(), "{address}").unwrap();
        self
    }

    /// What it has said, as `Ok` if it succeeded.
    pub(crate) fn end(&mut self) -> Result<String, String> {
        let status = eventually_some("the login ends", || self.child.try_wait().unwrap());
        let said = fs::read_to_string(self.stderr.path()).unwrap();
        if status.success() { Ok(said) } else { Err(said) }
    }
}

impl Drop for Login {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
