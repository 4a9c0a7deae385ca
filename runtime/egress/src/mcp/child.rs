//! Starts a connection's command, confined, and ends it with all that it has started.

use std::{
    collections::BTreeMap,
    io,
    process::{Command, Stdio},
    sync::Arc,
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions};
use secrecy::{ExposeSecret, SecretString};
use tokio::{
    process::{ChildStderr, ChildStdin, ChildStdout},
    sync::oneshot,
};
use writgate_core::{code::Code, names::ConnectionName, text::visible, value::Failure};

use crate::{
    Confinement,
    config::{ConnectionConfig, EgressError, Table},
    credentials::{CredentialName, Credentials},
    failures,
};

const PATH: &str = "/usr/local/bin:/usr/bin:/bin";
/// For a server to end by itself once its input is closed.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(super) struct Program {
    file: String,
    arguments: Vec<String>,
    /// By the name of the variable that holds each.
    named: BTreeMap<String, CredentialName>,
    credentials: Credentials,
    confinement: Confinement,
}

pub(super) struct Started {
    pub(super) child: Child,
    pub(super) stdin: ChildStdin,
    pub(super) stdout: ChildStdout,
    pub(super) stderr: ChildStderr,
}

/// The id of its process group, for as long as that id is still its own.
pub(super) struct Child(Arc<Mutex<Option<Pid>>>);

impl Program {
    pub(super) fn new(
        words: &[String],
        config: &ConnectionConfig,
        credentials: &Credentials,
        confinement: &Confinement,
        table: &Table,
    ) -> Result<Self, EgressError> {
        let example = r#"write it like ["mcp-server-filesystem", "/srv/docs"]"#;
        let refuse = |why: &str| Err(table.error("command", format!("{why}; {example}")));
        let (file, arguments) = match words.split_first() {
            Some((file, _)) if !file.starts_with('/') && file.contains(char::is_whitespace) => {
                return refuse("no shell reads the command, so each word is an item of the list");
            }
            Some((file, _)) if !file.starts_with('/') && file.contains('/') => {
                return refuse(
                    "the command starts in `/`, so give its whole path, or only its name",
                );
            }
            Some((file, arguments)) if !file.is_empty() => (file.clone(), arguments.into()),
            _ => return refuse("the command is empty"),
        };
        let is_variable = |name: &str| {
            name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        };
        if let Some(name) = config.environment.keys().find(|it| !is_variable(it) || *it == "PATH") {
            let message = format!(
                "`{}` cannot name a variable; write it like {{ GITHUB_TOKEN = \"github_token\" }}",
                visible(name)
            );
            return Err(table.error("credentials", message));
        }
        let (credentials, confinement) = (credentials.clone(), confinement.clone());
        Ok(Self { file, arguments, named: config.environment.clone(), credentials, confinement })
    }

    /// As their files are now.
    pub(super) fn secrets(&self) -> Result<Vec<SecretString>, Failure> {
        self.named.values().map(|name| self.credentials.read(name)).collect()
    }

    pub(super) async fn start(
        &self,
        name: &ConnectionName,
        secrets: &[SecretString],
    ) -> Result<Started, Failure> {
        let mut command = Command::new(&self.file);
        command.args(&self.arguments).current_dir("/").env_clear().env("PATH", PATH);
        command.envs(self.named.keys().zip(secrets.iter().map(ExposeSecret::expose_secret)));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (sender, spawned) = oneshot::channel();
        let (program, own_name) = (self.clone(), name.clone());
        // The kernel ends the command when the thread that started it ends, so that thread waits for it.
        let watching = thread::Builder::new().name("mcp-command".into()).spawn(move || {
            match program.spawn(&own_name, command) {
                Err(failure) => drop(sender.send(Err(failure))),
                Ok(mut process) => {
                    let id = Pid::from_child(&process);
                    let group = Arc::new(Mutex::new(Some(id)));
                    let pipes =
                        (process.stdin.take(), process.stdout.take(), process.stderr.take());
                    drop(sender.send(Ok((Child(group.clone()), pipes))));
                    // Until it is reaped, no other process can have its id.
                    let exited = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
                    let _ = rustix::io::retry_on_intr(|| process::waitid(WaitId::Pid(id), exited));
                    kill(&group);
                    let status =
                        process.wait().map_or_else(|it| it.to_string(), |it| it.to_string());
                    tracing::info!(
                        connection = &*own_name,
                        status,
                        "the connection's command has ended"
                    );
                }
            }
        });
        let failed = |error: io::Error| self.not_started(name, &error);
        watching.map_err(failed)?;
        let broken = || failed(io::ErrorKind::BrokenPipe.into());
        let (child, (Some(stdin), Some(stdout), Some(stderr))) =
            spawned.await.map_err(|_| broken())??
        else {
            return Err(broken());
        };
        Ok(Started {
            child,
            stdin: ChildStdin::from_std(stdin).map_err(failed)?,
            stdout: ChildStdout::from_std(stdout).map_err(failed)?,
            stderr: ChildStderr::from_std(stderr).map_err(failed)?,
        })
    }

    fn spawn(
        &self,
        name: &ConnectionName,
        mut command: Command,
    ) -> Result<std::process::Child, Failure> {
        self.confinement.apply_to(&mut command).map_err(|why| {
            let message =
                format!("the command of `{name}` cannot be confined, so it is not started: {why}");
            Failure::new(Code::CannotConfine, message)
        })?;
        command.spawn().map_err(|error| self.not_started(name, &error))
    }

    fn not_started(&self, name: &ConnectionName, error: &io::Error) -> Failure {
        let file = visible(&self.file);
        let detail = match error.kind() {
            io::ErrorKind::NotFound => format!(
                "There is no program `{file}`, or none that its first line names. A command's PATH \
                 is {PATH}; give the whole path of any other."
            ),
            _ => format!("Starting `{file}` failed: {error}."),
        };
        failures::unreachable(name, "its command could not be started").with_private(detail)
    }
}

impl Child {
    pub(super) fn kill(&self) {
        kill(&self.0);
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let group = self.0.clone();
        let later = thread::Builder::new().spawn(move || {
            thread::sleep(GRACE);
            kill(&group);
        });
        if later.is_err() {
            self.kill();
        }
    }
}

fn kill(group: &Mutex<Option<Pid>>) {
    let mut group = group.lock();
    if let Some(id) = group.take() {
        let _ = process::kill_process_group(id, Signal::KILL);
    }
}
