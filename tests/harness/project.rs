//! A project in a temporary folder, set up with the commands that an operator types.

use std::{
    collections::BTreeMap,
    fs,
    io::{Seek, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use serde_json::{Value, json};
use tempfile::TempDir;
use writgate_core::digest::Digest;

use super::{CHARGE, COVER, GUARD, LIGHT, OWNER, Run, Server, TOKEN, Target, store::Database};

const CONFIG: &str = "writgate.toml";
const POLICY: &str = "policies/rules.cedar";

/// The action that [`Project::with_dns`] sets up.
pub(crate) const DNS: &str = "dns.record.update";
/// The action that [`Project::with_refunds`] sets up.
pub(crate) const REFUND: &str = "billing.refund.issue";
/// The actions that [`Project::with_home`] sets up. The stop is a halt, and the last one a read.
pub(crate) const LIGHT_SET: &str = "home.light.set";
pub(crate) const COVER_SET: &str = "home.cover.set";
pub(crate) const COVER_STOP: &str = "home.cover.stop";
pub(crate) const STATE_GET: &str = "home.state.get";

/// Params for [`DNS`] that point www.example.com at `address`.
pub(crate) fn dns_record(address: &str) -> Value {
    json!({ "zone": "example.com", "name": "www.example.com", "type": "A", "value": address, "ttl": 300 })
}

/// Params for [`REFUND`] that refund `amount` cents of [`CHARGE`].
pub(crate) fn refund(amount: u64) -> Value {
    json!({ "charge": CHARGE, "amount": amount })
}

/// The file of a built handler: `stripe-refund`, or `testing/NAME` for one that only tests use.
pub(crate) fn component(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../handlers/dist/{name}.wasm"))
}

pub(crate) struct Project {
    folder: TempDir,
    /// `None` where the store is SQLite.
    pub(super) database: Option<Database>,
}

impl Project {
    /// After `writgate init`, with free ports and the compile cache that all tests share.
    pub(crate) fn new() -> Self {
        let project = Self { database: Database::from_environment(), ..Self::on_sqlite() };
        project.database.iter().for_each(|database| database.configure(&project));
        project
    }

    /// After `writgate init --split`, on SQLite.
    pub(crate) fn split() -> Self {
        Self::after(&["init", "--split"])
    }

    /// For a test of the SQLite file itself, or one that sets `[store]` up on its own.
    pub(crate) fn on_sqlite() -> Self {
        Self::after(&["init"])
    }

    fn after(init: &[&str]) -> Self {
        let project = Self::empty();
        project.run(init).ok();
        let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("compiled-handlers");
        project.edit_config(":8787", ":0").edit_config(":8788", ":0");
        project.edit_config("[paths]\n", &format!("[paths]\ncache = {}\n", json!(cache)));
        project
    }

    /// Before `writgate init`.
    pub(crate) fn empty() -> Self {
        Self { folder: TempDir::with_prefix("writgate-test-").unwrap(), database: None }
    }

    pub(crate) fn path(&self, file: &str) -> PathBuf {
        self.folder.path().join(file)
    }

    #[track_caller]
    pub(crate) fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap()
    }

    /// In one step, so that a running server never reads half of it. Only its owner can read it.
    pub(crate) fn write(&self, file: &str, content: impl AsRef<[u8]>) -> &Self {
        let (path, draft) = (self.path(file), self.path(&format!("{file}.draft")));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let mut file =
            fs::File::options().write(true).create_new(true).mode(0o600).open(&draft).unwrap();
        file.write_all(content.as_ref()).unwrap();
        fs::rename(draft, path).unwrap();
        self
    }

    /// With split roles, it is the executor's.
    pub(crate) fn credential(&self, name: &str, secret: &str) -> &Self {
        let role = if self.path("credentials/executor").is_dir() { "executor/" } else { "" };
        self.write(&format!("credentials/{role}{name}"), secret)
    }

    /// Appends to the config.
    pub(crate) fn config(&self, tables: &str) -> &Self {
        self.write(CONFIG, format!("{}\n{tables}\n", self.read(CONFIG)))
    }

    /// Replaces the first `old` in the config.
    #[track_caller]
    pub(crate) fn edit_config(&self, old: &str, new: &str) -> &Self {
        let text = self.read(CONFIG);
        assert!(text.contains(old), "the config lacks {old:?}:\n{text}");
        self.write(CONFIG, text.replacen(old, new, 1))
    }

    /// Appends to the policy.
    pub(crate) fn policy(&self, rules: &str) -> &Self {
        self.write(POLICY, format!("{}\n{rules}\n", self.read(POLICY)))
    }

    pub(crate) fn permit_all(&self) -> &Self {
        self.policy(r#"@id("all") permit (principal, action, resource);"#)
    }

    /// Sends every proposal that is permitted to a person.
    pub(crate) fn escalate_all(&self) -> &Self {
        self.policy(
            r#"@id("ask") @escalate("A person decides") forbid (principal, action, resource);"#,
        )
    }

    /// Adds an HTTP connection that sends [`TOKEN`] as a bearer, from the credential `NAME_token`.
    pub(crate) fn connection(&self, name: &str, url: &str) -> &Self {
        self.credential(&format!("{name}_token"), TOKEN).config(&format!(
            "[connections.{name}]\nkind = \"http\"\nurl = \"{url}\"\n\
             auth = {{ kind = \"bearer\", credential = \"{name}_token\" }}"
        ))
    }

    /// Adds an action with the [`component`] `handler` pinned. `lines` are its connection, settings and so on.
    pub(crate) fn action(&self, name: &str, handler: &str, lines: &str) -> &Self {
        if handler.starts_with("testing/") {
            self.register(&component(handler));
        }
        let pin = Digest::of(fs::read(component(handler)).unwrap());
        self.config(&format!("[actions.\"{name}\"]\npin = \"{pin}\"\n{lines}"))
    }

    /// The connection `dns` and the action [`DNS`], for the zone example.com.
    pub(crate) fn with_dns(&self, target: &Target) -> &Self {
        self.connection("dns", &target.url());
        self.edit_config(
            r#""bearer", credential = "dns_"#,
            r#""header", name = "X-API-Key", credential = "dns_"#,
        );
        self.action(
            DNS,
            "powerdns-record",
            "connection = \"dns\"\nsettings = { zones = [\"example.com\"] }",
        )
    }

    /// The connection `stripe` and the action [`REFUND`], in dollars.
    pub(crate) fn with_refunds(&self, target: &Target) -> &Self {
        self.connection("stripe", &target.url());
        self.action(
            REFUND,
            "stripe-refund",
            "connection = \"stripe\"\nsettings = { currency = \"usd\" }",
        )
    }

    /// The connection `home` behind the guard `house`, and the four actions for the room `hall`.
    pub(crate) fn with_home(&self, target: &Target) -> &Self {
        self.guarded_home(&target.url(), OWNER, &format!("hall = {}", json!([LIGHT, COVER])))
    }

    /// Twelve actions of as many handlers, with [`DNS`], [`REFUND`] and those of the home among them.
    pub(crate) fn with_twelve_actions(&self, target: &Target) -> &Self {
        self.with_dns(target)
            .with_refunds(target)
            .with_home(target)
            .connection("api", &target.url());
        for (name, handler, settings) in [
            ("billing.charge.get", "stripe-charge", ""),
            ("cloud.deployment.scale", "kubernetes-scale", r#"namespaces = ["web"]"#),
            ("dns.record.add", "powerdns-add", r#"zones = ["example.com"]"#),
            ("dns.record.remove", "powerdns-remove", r#"zones = ["example.com"]"#),
            ("ticket.create", "issue-create", r#"repositories = ["acme/app"]"#),
            ("ticket.transition", "issue-transition", r#"repositories = ["acme/app"]"#),
        ] {
            self.action(
                name,
                handler,
                &format!("connection = \"api\"\nsettings = {{ {settings} }}"),
            );
        }
        self
    }

    /// So many actions `zones.shopN.update` on the connection `dns`, each for the zone shopN.example.
    pub(crate) fn with_zones(&self, count: usize) -> &Self {
        let pin = Digest::of(fs::read(component("powerdns-record")).unwrap());
        let table = |number| {
            format!(
                "[actions.\"zones.shop{number}.update\"]\npin = \"{pin}\"\nconnection = \"dns\"\n\
                 settings = {{ zones = [\"shop{number}.example\"] }}\n"
            )
        };
        self.config(&(0..count).map(table).collect::<String>())
    }

    /// [`Self::with_home`] for any Home Assistant. `rooms` is like `hall = ["light.hall"]`.
    pub(crate) fn guarded_home(&self, url: &str, owner: &str, rooms: &str) -> &Self {
        self.connection("home", url).config(&format!(
            "guards = [\"house\"]\n\n[guards.house]\nkind = \"home-assistant\"\n\
             connection = \"home\"\nentity = \"{GUARD}\"\npeople = [\"{owner}\"]\ntimeout = \"30s\""
        ));
        let lines = format!("connection = \"home\"\nsettings = {{ rooms = {{ {rooms} }} }}");
        self.action(LIGHT_SET, "hass-light", &lines)
            .action(COVER_SET, "hass-cover", &lines)
            .action(COVER_STOP, "hass-cover-stop", &format!("{lines}\nhalt = true"))
            .action(STATE_GET, "hass-state", &lines)
    }

    #[track_caller]
    pub(crate) fn register(&self, component: &Path) -> &Self {
        self.run(&["handler", "register", component.to_str().unwrap()]).ok();
        self
    }

    #[track_caller]
    pub(crate) fn pin(&self, action: &str, handler: &str) -> &Self {
        self.run(&["handler", "pin", action, handler]).ok();
        self
    }

    /// Adds an agent and returns its key.
    #[track_caller]
    pub(crate) fn agent(&self, name: &str) -> String {
        self.agent_with(name, &[])
    }

    /// `attributes` are like `tenant=acme`.
    #[track_caller]
    pub(crate) fn agent_with(&self, name: &str, attributes: &[&str]) -> String {
        self.add("agent", name, "--attribute", attributes)
    }

    /// Adds a person and returns their key.
    #[track_caller]
    pub(crate) fn person(&self, name: &str, groups: &[&str]) -> String {
        self.add("person", name, "--group", groups)
    }

    #[track_caller]
    fn add(&self, kind: &str, name: &str, option: &str, values: &[&str]) -> String {
        let options = values.iter().flat_map(|value| [option, value]);
        Run::of(self.command(&[kind, "add", name]).args(options)).ok().stdout.trim().into()
    }

    /// `writgate ARGUMENTS` in the project's folder, untouched by the environment of whoever runs the tests.
    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_writgate"));
        command.args(arguments).current_dir(self.folder.path()).stdin(Stdio::null());
        command
            .env_clear()
            .envs(std::env::vars_os().filter(|(name, _)| name == "PATH" || name == "HOME"));
        command
    }

    pub(crate) fn run(&self, arguments: &[&str]) -> Run {
        Run::of(&mut self.command(arguments))
    }

    pub(crate) fn run_with_stdin(&self, command: &mut Command, input: impl AsRef<[u8]>) -> Run {
        let mut file = tempfile::tempfile_in(self.folder.path()).unwrap();
        file.write_all(input.as_ref()).and_then(|()| file.rewind()).unwrap();
        Run::of(command.stdin(file))
    }

    /// Each file with its content, but for the store and the compiled code.
    pub(crate) fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let (mut files, mut folders) = (BTreeMap::new(), vec![self.folder.path().to_owned()]);
        while let Some(folder) = folders.pop() {
            for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                if path.is_file() {
                    files.insert(path.clone(), fs::read(path).unwrap());
                } else if !path.ends_with("state") {
                    folders.push(path);
                }
            }
        }
        files
    }

    /// Starts `writgate serve` and waits until it is ready. To restart, stop it and call this again.
    #[track_caller]
    pub(crate) fn serve(&self) -> Server {
        self.serve_with(&[])
    }

    #[track_caller]
    pub(crate) fn serve_with(&self, options: &[&str]) -> Server {
        Server::start(self.command(&["serve", "--json"]).args(options))
    }
}
