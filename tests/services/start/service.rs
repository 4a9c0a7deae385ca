//! The folder and the processes of one service, which never outlive the test.

use std::{
    env, fs,
    io::Write,
    net::{TcpListener, UdpSocket},
    os::unix::{
        fs::{OpenOptionsExt, chown},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use reqwest::blocking::RequestBuilder;
use rustix::process::{Pid, WaitId, WaitIdOptions, geteuid, waitid};
use tempfile::TempDir;

use crate::harness::Run;

/// Home Assistant and Kubernetes take minutes on a loaded machine.
const START_TIME: Duration = Duration::from_secs(400);
const NOBODY: u32 = 65534;
const LOG_LINES: usize = 40;

/// Reads process groups until its input closes, which the kernel sees to however the test ends.
const JANITOR: &str = r#"
groups=$(cat)
for group in $groups; do kill -s "$1" -- "-$group"; done
rm -rf "$2" || { sleep 1; rm -rf "$2"; }
"#;

/// The folder that `tests/services/install` filled for `tool`.
#[track_caller]
pub(crate) fn installed(tool: &str) -> PathBuf {
    let cache = env::var_os("XDG_CACHE_HOME").filter(|cache| !cache.is_empty());
    let cache = cache.map_or_else(|| env::home_dir().unwrap().join(".cache"), PathBuf::from);
    let prefix = cache.join("writgate").join(tool);
    assert!(prefix.join("recipe").exists(), "{tool} is missing; run tests/services/install");
    prefix
}

/// A port that stays free until a service binds it, however long that takes.
///
/// It lies below those that the kernel hands out. Test processes agree on who has it by holding
/// the UDP port that is 10,000 lower.
pub(crate) fn free_port() -> u16 {
    static CLAIMS: Mutex<Vec<UdpSocket>> = Mutex::new(Vec::new());
    let claim = |port: u16| {
        let claim = UdpSocket::bind(("127.0.0.1", port - 10_000)).ok()?;
        TcpListener::bind(("127.0.0.1", port)).ok()?;
        CLAIMS.lock().push(claim);
        Some(port)
    };
    let first = 21_000 + (std::process::id() % 80) as u16 * 100;
    (first..30_000).find_map(claim).expect("no port is free")
}

pub(crate) struct Service {
    name: &'static str,
    folder: PathBuf,
    janitor: Child,
    processes: Vec<Child>,
    /// Whom its programs run as, if not as the test's own user.
    user: Option<u32>,
}

impl Service {
    pub(crate) fn new(name: &'static str) -> Self {
        Self::ended_by(name, "KILL")
    }

    /// For a service that needs a gentler `signal` to take its children and shared memory with it.
    pub(crate) fn ended_by(name: &'static str, signal: &str) -> Self {
        let folder = TempDir::with_prefix(format!("writgate-{name}-")).unwrap().keep();
        let mut janitor = Command::new("sh");
        janitor.args(["-c", JANITOR, "janitor", signal]).arg(&folder);
        // In a group of its own, it survives the Ctrl-C that ends the tests.
        janitor.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Self { name, folder, janitor: janitor.spawn().unwrap(), processes: Vec::new(), user: None }
    }

    /// For a service that refuses to run as root.
    pub(crate) fn unprivileged(mut self) -> Self {
        self.user = geteuid().is_root().then_some(NOBODY);
        chown(&self.folder, self.user, self.user).unwrap();
        self
    }

    pub(crate) fn path(&self, file: &str) -> PathBuf {
        self.folder.join(file)
    }

    /// Only the service can read it.
    pub(crate) fn write(&self, file: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let file = fs::File::options().write(true).create_new(true).mode(0o600).open(&path);
        file.unwrap().write_all(content.as_ref()).unwrap();
        chown(path, self.user, self.user).unwrap();
        self
    }

    /// `program` in the service's folder, untouched by the environment of whoever runs the tests.
    /// `arguments` are split at white space.
    pub(crate) fn command(&self, program: impl AsRef<Path>, arguments: &str) -> Command {
        let mut command = Command::new(program.as_ref());
        command.args(arguments.split_whitespace()).current_dir(&self.folder).stdin(Stdio::null());
        command.env_clear().env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").env("HOME", &self.folder);
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    /// Runs a program to its end, and returns what it printed.
    #[track_caller]
    pub(crate) fn run(&self, program: impl AsRef<Path>, arguments: &str) -> String {
        Run::of(&mut self.command(program, arguments)).ok().stdout.trim().into()
    }

    /// Starts a program that runs until the service ends.
    pub(crate) fn spawn(&mut self, command: &mut Command) {
        let log = fs::File::options().create(true).append(true).open(self.path("output")).unwrap();
        command.process_group(0).stdout(log.try_clone().unwrap()).stderr(log);
        let process = command.spawn().unwrap_or_else(|error| {
            panic!("{:?}: {error}; run tests/services/install", command.get_program())
        });
        writeln!(self.janitor.stdin.as_ref().unwrap(), "{}", process.id()).unwrap();
        self.processes.push(process);
    }

    #[track_caller]
    pub(crate) fn await_ready(&self, mut is_ready: impl FnMut() -> bool) {
        let started = Instant::now();
        while !is_ready() {
            assert!(!self.processes.iter().any(has_ended), "{} ended as it started", self.name);
            assert!(started.elapsed() < START_TIME, "{} did not become ready", self.name);
            thread::sleep(Duration::from_millis(200));
        }
    }

    /// Waits until `request` is answered with a 2xx.
    #[track_caller]
    pub(crate) fn await_answer(&self, request: RequestBuilder) {
        let send = || request.try_clone().unwrap().send();
        self.await_ready(|| send().is_ok_and(|reply| reply.status().is_success()));
    }

    pub(crate) fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.path("output")).unwrap_or_default()).into()
    }
}

/// It leaves the process unreaped, so that its id is nobody else's when the janitor uses it.
fn has_ended(process: &Child) -> bool {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    waitid(WaitId::Pid(Pid::from_child(process)), options).unwrap().is_some()
}

impl Drop for Service {
    fn drop(&mut self) {
        if thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            let end = lines[lines.len().saturating_sub(LOG_LINES)..].join("\n");
            eprintln!("--- end of the log of {}\n{end}", self.name);
        }
        // Waiting for the janitor closes its input first.
        for process in [&mut self.janitor].into_iter().chain(&mut self.processes) {
            let _ = process.wait();
        }
    }
}
