//! A running `writgate serve`. It is killed when it is dropped, and a failing test prints its log.

use std::{
    fs,
    process::{Child, Command, ExitStatus},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::{Api, Run, eventually, eventually_some};

pub(crate) struct Server {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    /// The line that it printed when it was ready.
    pub ready: Value,
}

impl Server {
    /// `command` is a `serve --json`.
    #[track_caller]
    pub(crate) fn start(command: &mut Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let child = command
            .stdout(stdout.reopen().unwrap())
            .stderr(stderr.reopen().unwrap())
            .spawn()
            .unwrap();
        let mut server = Self { child, stdout, stderr, ready: Value::Null };
        server.ready = eventually_some("the server is ready", || {
            assert_eq!(
                server.child.try_wait().unwrap(),
                None,
                "the server ended before it was ready"
            );
            Some(serde_json::from_str(server.stdout().split_once('\n')?.0).unwrap())
        });
        server
    }

    #[track_caller]
    pub(crate) fn agents_url(&self) -> &str {
        self.ready["agents"].as_str().expect("this role has no listeners")
    }

    #[track_caller]
    pub(crate) fn people_url(&self) -> &str {
        self.ready["people"].as_str().expect("this role has no listeners")
    }

    /// A client of the agents' listener.
    pub(crate) fn agent(&self, key: &str) -> Api {
        Api::new(self.agents_url(), Some(key))
    }

    /// A client of the people's listener.
    pub(crate) fn person(&self, key: &str) -> Api {
        Api::new(self.people_url(), Some(key))
    }

    /// `writgate ARGUMENTS` with `key`, and the URL of the listener that takes it.
    pub(crate) fn command(&self, key: &str, arguments: &[&str]) -> Command {
        let url = if key.starts_with("wgp_") { self.people_url() } else { self.agents_url() };
        let mut command = Command::new(env!("CARGO_BIN_EXE_writgate"));
        command.args(arguments).env_clear().env("WRITGATE_URL", url).env("WRITGATE_KEY", key);
        command
    }

    pub(crate) fn run(&self, key: &str, arguments: &[&str]) -> Run {
        Run::of(&mut self.command(key, arguments))
    }

    pub(crate) fn stdout(&self) -> String {
        fs::read_to_string(&self.stdout).unwrap()
    }

    /// All that it has written to stderr.
    pub(crate) fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into()
    }

    #[track_caller]
    pub(crate) fn await_log(&self, text: &str) {
        eventually(&format!("the log has {text:?}"), || self.log().contains(text));
    }

    pub(crate) fn pid(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn signal(&mut self, signal: Signal) {
        // The id of a process that has been waited for may be another's by now.
        assert_eq!(self.child.try_wait().unwrap(), None, "the server has ended");
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    #[track_caller]
    pub(crate) fn await_exit(&mut self) -> ExitStatus {
        eventually_some("the server has ended", || self.child.try_wait().unwrap())
    }

    /// SIGTERM, and a clean exit.
    #[track_caller]
    pub(crate) fn stop(&mut self) {
        self.signal(Signal::TERM);
        assert!(self.await_exit().success(), "the server did not stop cleanly");
    }

    /// `kill -9`
    pub(crate) fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.await_exit();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("--- log of server {}\n{}", self.pid(), self.log());
        }
    }
}
