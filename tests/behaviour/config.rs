//! `init`, `check`, and what operators type into the config.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
};

use crate::harness::*;

const LIMIT: &str =
    "[[limits]]\nname = \"few\"\nactions = [\"dns.*\"]\nper = \"agent\"\nmax = 4\nwindow = \"2m\"";

fn mode(project: &Project, file: &str) -> u32 {
    fs::metadata(project.path(file)).unwrap().permissions().mode() & 0o777
}

fn sound(target: &Target) -> Project {
    let project = Project::new();
    project.with_dns(target).config(LIMIT).permit_all();
    project
}

#[test]
fn init_lays_out_a_project_that_loads_and_keeps_its_secrets_private() {
    let project = Project::empty();
    project.write("new/.gitignore", "/notes");
    project.run(&["init", "new"]).ok().prints("powerdns-record").says("writgate agent add");
    for (file, expected) in
        [("credentials", 0o700), ("state", 0o700), ("credentials/signing_key", 0o600)]
    {
        assert_eq!(mode(&project, &format!("new/{file}")), expected, "{file}");
    }
    assert_eq!(project.read("new/.gitignore"), "/notes\n/credentials/\n/state/\n");
    let report = project.run(&["--config", "new/writgate.toml", "check", "--json"]).ok().json();
    assert_eq!((&report["warnings"], &report["rules"]), (&json!([]), &json!(0)));
    assert_eq!(report["store"], "new/state/writgate.db");
    Run::of(project.command(&["check"]).env("WRITGATE_CONFIG", "new/writgate.toml")).ok();
    project.run(&["check"]).exits(2).says("writgate init");
}

#[test]
fn init_overwrites_nothing() {
    let project = Project::new();
    let files = || {
        ["credentials/signing_key", "policies/rules.cedar", ".gitignore"]
            .map(|file| project.read(file))
    };
    project.permit_all();
    let (config, before) = (project.read("writgate.toml"), files());
    project.run(&["init"]).exits(2).says("already exists");
    assert_eq!(project.read("writgate.toml"), config);
    fs::remove_file(project.path("writgate.toml")).unwrap();
    project.run(&["init"]).ok();
    assert_eq!(files(), before);
}

#[test]
fn a_mistake_is_refused_with_its_line_and_the_nearest_name() {
    let target = Target::start();
    let project = sound(&target);
    let clean = project.read("writgate.toml");
    let url = format!("url = \"{}\"", target.url());
    // What is replaced, by what, a word on the line that is blamed, and what the error must say.
    for (old, new, blamed, says) in [
        ("[listen]", "[lisen]", "lisen", "`listen`"),
        ("[listen]", "[listen", "[listen", "not valid TOML"),
        ("agents = \"127.0.0.1:0\"", "agents = 8787", "8787", "127.0.0.1:8787"),
        (
            ":0\"\npeople = \"127.0.0.1:0",
            ":9\"\npeople = \"localhost:9",
            "localhost",
            "cannot share",
        ),
        ("state = ", "enabled = false\nstate = ", "enabled", "top of the file"),
        ("kind = \"http\"", "kind = \"htpp\"", "htpp", "`http`"),
        ("kind = \"http\"", "kind = \"http\"\ngaurds = []", "gaurds", "`guards`"),
        ("kind = \"http\"", "kind = \"http\"\nguards = [\"house\"]", "house", "no guard `house`"),
        (&url, "url = \"dns.example.com\"", "dns.example.com", "not a URL"),
        ("credential = ", "credentail = ", "credentail", "`credential`"),
        ("\"dns_token\"", "\"dns_tokn\"", "[connections.dns]", "credentials/dns_tokn"),
        ("connection = \"dns\"", "connection = \"dsn\"", "dsn", "`dns`"),
        (
            "\"dns.record.update\"",
            "dns.record.update",
            "dns.record.update",
            "[actions.\"dns.record.update\"]",
        ),
        ("zones = ", "zone = ", "zone = ", "`zones`"),
        ("[\"example.com\"]", "7", "zones = 7", "zones"),
        ("pin = \"sha256:", "pin = \"powerdns-record\" # ", "pin = ", "handler pin"),
        (
            "pin = \"sha256:",
            &format!("pin = \"sha256:{}\" # ", "0".repeat(64)),
            "pin = ",
            "handler register",
        ),
        ("dns.*", "dns.record.updte", "updte", "`dns.record.update`"),
        ("per = \"agent\"", "per = \"params.zon\"", "params.zon", "`zone`"),
        ("window = \"2m\"", "window = \"2\"", "window", "a number and a unit"),
        (
            "[[limits]]",
            &format!("{}\n[[limits]]", LIMIT.replace("name = ", "name=")),
            "name = \"few\"",
            "earlier limit",
        ),
        ("[[limits]]", "[caps]\nhost_calls = 0\n[[limits]]", "host_calls", "more than zero"),
        ("[[limits]]", "[timing]\npendng = \"1h\"\n[[limits]]", "pendng", "`pending`"),
        (
            "[[limits]]",
            "[agents.a]\nattributes.n = 1\n[agents.b]\nattributes.n = \"x\"\n[[limits]]",
            "\"x\"",
            "one type",
        ),
    ] {
        project.write("writgate.toml", &clean).edit_config(old, new);
        let error = project.run(&["check", "--json"]).exits(2).error();
        let line =
            project.read("writgate.toml").lines().position(|line| line.contains(blamed)).unwrap()
                + 1;
        assert_eq!(
            (&error["file"], &error["line"]),
            (&json!("writgate.toml"), &json!(line)),
            "{new}: {error}"
        );
        let words = format!(
            "{} {}",
            error["message"].as_str().unwrap(),
            error["help"].as_str().unwrap_or_default()
        );
        assert!(words.contains(says), "{new}: {error}");
    }
}

#[test]
fn a_handler_must_fit_its_action() {
    for (handler, lines, says) in [
        ("mail-send", "settings.from = \"bot@example.com\"", "kind smtp"),
        ("hass-state", "halt = true\nsettings.rooms.hall = [\"light.hall\"]", "only reads"),
        ("stripe-refund", "", "currency"),
    ] {
        let project = Project::new();
        project.connection("web", "https://api.example.com");
        project.action("do.it", handler, &format!("connection = \"web\"\n{lines}"));
        project.run(&["check"]).exits(2).says(says).says("writgate.toml:");
    }
}

#[test]
fn a_file_saved_on_windows_loads_like_the_clean_one() {
    let project = sound(&Target::start());
    let clean = project.run(&["check", "--json"]).ok().json();
    for file in [
        "writgate.toml",
        "policies/rules.cedar",
        "credentials/signing_key",
        "credentials/dns_token",
    ] {
        project.write(file, format!("\u{feff}{}\r\n", project.read(file).replace('\n', "\r\n")));
    }
    assert_eq!(project.run(&["check", "--json"]).ok().json(), clean);
    project.write("writgate.toml", b"\xff\xfe[\0").run(&["check"]).exits(2).says("UTF-8");
}

#[test]
fn a_mistake_in_a_policy_names_its_file_and_line() {
    let project = sound(&Target::start());
    project.write(
        "policies/More.CEDAR",
        "\nforbid (principal, action, resource) when { context.params.tll > 1 };",
    );
    project.run(&["check"]).exits(2).says("policies/More.CEDAR:2").says("ttl");
}

#[test]
fn check_warns_of_what_loads_and_is_probably_not_meant() {
    let project = sound(&Target::start());
    project.edit_config("[listen]", "enabled = false\n[listen]");
    project.config("[actions.\"dns.other\"]\nconnection = \"dns\"");
    project.config(&format!(
        "[agents.old]\nkeys = [{{ hash = \"sha256:{}\", expires = 2020-01-01T00:00:00Z }}]",
        "0".repeat(64)
    ));
    project.write("policies/team/more.cedar", "").write("policies/more.cedar.txt", "");
    fs::set_permissions(project.path("credentials/dns_token"), Permissions::from_mode(0o644))
        .unwrap();
    let run = project.run(&["check"]).ok().prints("powerdns-record");
    assert!(!run.stdout.contains("dns.other"), "{run}");
    run.says("every write is refused")
        .says("`dns.other` has no pin")
        .says("every key of `old` has expired")
        .says("policies/team/more.cedar is not loaded")
        .says("policies/more.cedar.txt is not loaded")
        .says("chmod 600 credentials/dns_token");
}

#[test]
fn the_credentials_directory_of_a_service_manager_wins() {
    let project = sound(&Target::start());
    fs::rename(project.path("credentials"), project.path("elsewhere")).unwrap();
    project.run(&["check"]).exits(2).says("credentials/signing_key");
    Run::of(project.command(&["check"]).env("CREDENTIALS_DIRECTORY", project.path("elsewhere")))
        .ok();
}

#[test]
fn only_an_online_check_reaches_a_target_and_it_only_reads() {
    let target = Target::start();
    let project = sound(&target);
    project.run(&["check"]).ok();
    assert_eq!(target.requests(), []);
    project.run(&["check", "--online"]).ok().prints("connection `dns`");
    project.credential("dns_token", "another-token");
    project.run(&["check", "--online"]).exits(1).prints("not accepted");
    assert_eq!((target.reads().len(), target.writes().len()), (2, 0));
}

#[test]
fn a_closed_pipe_is_no_error_and_a_full_disk_is() {
    let project = Project::empty();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(Run::of(project.command(&["completions", "bash"]).stdout(writer)).ok().stderr, "");
    if cfg!(target_os = "linux") {
        let full = fs::File::create("/dev/full").unwrap();
        Run::of(project.command(&["completions", "bash"]).stdout(full))
            .exits(1)
            .says("cannot write");
    }
}

#[test]
fn the_command_line_explains_itself() {
    let project = Project::empty();
    project.run(&["--version"]).ok().prints(env!("CARGO_PKG_VERSION"));
    project.run(&["--help"]).ok().prints("Exit codes");
    project.run(&["completions", "zsh"]).ok().prints("--intent-hash");
    project.run(&["chek"]).exits(2).says("check");
    assert_eq!(project.run(&["--json", "show", "17"]).exits(2).error()["code"], "usage");
}
