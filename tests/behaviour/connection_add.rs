//! `writgate connection add`.

use std::{
    fs,
    os::unix::fs::{MetadataExt, chown},
};

use crate::harness::*;

const CONFIG: &str = "writgate.toml";
const SECRET: &str = "q7Zr-81xKfW3_b9TnV0mLc5D";

/// `line` is what follows `connection add`. Whatever happens, the secret is not printed.
fn add(project: &Project, line: &str, stdin: impl AsRef<[u8]>) -> Run {
    let arguments = line.split(' ').map(|word| word.replace('~', " ").replace("SECRET", SECRET));
    let run =
        project.run_with_stdin(project.command(&["connection", "add"]).args(arguments), stdin);
    assert!(!run.to_string().contains(SECRET), "{run}");
    assert!(!project.read(CONFIG).contains(SECRET));
    run
}

#[test]
fn the_target_gets_the_secret_in_the_way_that_was_chosen() {
    let basic = "Basic Ym90OiBwYXNzIHdvcmQg";
    for (options, given, header, sent) in [
        ("", "SECRET", "authorization", "Bearer SECRET"),
        ("", "\u{feff} SECRET \r\n", "authorization", "Bearer SECRET"),
        ("", "bearer SECRET\n", "authorization", "Bearer SECRET"),
        ("", "\"Authorization: Bearer SECRET\"\n", "authorization", "Bearer SECRET"),
        (" --prefix token", "token SECRET\n", "authorization", "token SECRET"),
        (" --prefix Token~token=", "SECRET", "authorization", "Token token=SECRET"),
        (" --header X-API-Key", "x-api-key: SECRET\n", "x-api-key", "SECRET"),
        (" --header Authorization", "SSWS SECRET\n", "authorization", "SSWS SECRET"),
        (" --username bot", " pass word \n", "authorization", basic),
    ] {
        let (project, target) = (Project::new(), Target::start());
        target.accept_any().route("GET /api/user", |_| Response::json(json!({})));
        let line = format!("git {}/api/ --check-path user{options}", target.url());
        add(&project, &line, given.replace("SECRET", SECRET)).ok();
        project.run(&["check", "--online"]).ok();
        let request = target.reads().pop().unwrap();
        assert!(request.is("GET /api/user"));
        assert_eq!(request.header(header), Some(&*sent.replace("SECRET", SECRET)), "{given:?}");
    }
}

#[test]
fn the_table_is_appended_and_the_rest_of_the_file_stays() {
    let project = Project::new();
    project
        .connection("old", "http://127.0.0.1:9")
        .config("# timeout = \"5s\"\n\n[caps] # ours\n# nesting = 4");
    let before = project.read(CONFIG).replace('\n', "\r\n");
    project.write(CONFIG, &before);
    let added = add(&project, "git https://git.example.com/api/v1/ --json", SECRET).ok().json();
    let table = "\n[connections.git]\nkind = \"http\"\nurl = \"https://git.example.com/api/v1\"\n\
                 auth = { kind = \"bearer\", credential = \"git_token\" }\n";
    assert_eq!(project.read(CONFIG), before + &table.replace('\n', "\r\n"));
    assert_eq!(
        added,
        json!({
            "name": "git", "kind": "http", "url": "https://git.example.com/api/v1", "auth": "bearer",
            "credential": "git_token", "files": ["credentials/git_token"],
        })
    );
    assert_eq!(project.read("credentials/git_token"), SECRET);
    assert_eq!(fs::metadata(project.path("credentials/git_token")).unwrap().mode() & 0o777, 0o600);
}

#[test]
fn each_kind_and_login_gets_its_table() {
    let project = Project::new();
    let pair = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    project.write("ca.crt", pair.cert.pem()).write("own.key", pair.signing_key.serialize_pem());
    project.credential("shared", SECRET);
    for (line, has, files) in [
        (
            "crm postgres://bot@db.example.com/crm",
            r#"{ kind = "password", credential = "crm_password" }"#,
            1,
        ),
        ("mail smtp://mail.example.com/ --username a@b.example --plaintext", "plaintext = true", 1),
        (
            "open http://127.0.0.1:9 --no-auth --timeout 30s",
            "url = \"http://127.0.0.1:9\"\ntimeout = \"30s\"",
            0,
        ),
        ("again https://a.example --credential shared", r#"credential = "shared""#, 0),
        (
            "shop https://a.example --token-url https://b.example/t --client-id me --scope all",
            r#"client_id = "me", scope = "all", credential = "shop_client_secret""#,
            1,
        ),
        (
            "k8s.eu https://a.example --no-auth --ca ca.crt --client-certificate ca.crt --client-key own.key",
            "[connections.\"k8s.eu\"]\nkind = \"http\"\nurl = \"https://a.example\"\nca = \"k8s.eu_ca.pem\"",
            3,
        ),
    ] {
        let added = add(&project, &format!("{line} --json"), SECRET).ok().json();
        assert_eq!(added["files"].as_array().unwrap().len(), files, "{line}");
        assert!(project.read(CONFIG).contains(has), "{}", project.read(CONFIG));
    }
    project.run(&["check"]).ok();
}

#[test]
fn a_mistake_gets_a_remedy_and_changes_nothing() {
    let project = Project::new();
    project
        .connection("old", "http://127.0.0.1:9")
        .credential("left_token", "x")
        .write("no.pem", "text");
    let before = project.files();
    let refused = |line: &str, stdin: &[u8], remedy: &str| {
        add(&project, line, stdin).exits(2).says(remedy);
        assert!(project.files() == before, "{line} changed a file");
    };
    for (line, remedy) in [
        ("old https://a.example", "already a connection named `old`"),
        ("left https://a.example", "--credential left_token"),
        ("a a.example/api", "write it like https://"),
        ("a ftp://a.example", "write it like https://"),
        ("a https://me:SECRET@a.example", "name a user with --username"),
        ("a https://SECRET@a.example", "name a user with --username"),
        ("a postgres://me:SECRET@a.example/db", "name a user with --username"),
        ("a postgres://me@a.example/db?password=SECRET", "shell's history"),
        ("a https://a.example/?token=SECRET", "shell's history"),
        ("a https://a.example SECRET", "give it on stdin"),
        ("a https://a.example --token SECRET", "give it on stdin"),
        ("a https://a.example --header X-Key:~SECRET", "--header X-API-Key"),
        ("a https://a.example --prefix Bearer~SECRET", "--prefix token"),
        ("a https://a.example --credential SECRET", "takes a file's name"),
        ("a https://a.example --credential signing_key", "Writgate's own secrets"),
        (
            "a https://a.example --token-url https://me:SECRET@b.example --client-id me",
            "take it out",
        ),
        ("a https://a.example --ca no.pem", "no.pem"),
        ("a https://a.example --plaintext", "takes no `plaintext`"),
        ("a postgres://me@a.example", "DATABASE"),
        ("a smtp://a.example", "--username, or say --no-auth"),
    ] {
        refused(line, SECRET.as_bytes(), remedy);
    }
    for (stdin, remedy) in [
        (String::new(), "--no-auth"),
        ("Bearer \n".into(), "is empty"),
        (format!("{SECRET}\n{SECRET}\n"), "on one line"),
        (format!("token {SECRET}"), "--prefix token"),
        (format!("{SECRET}\u{200b}"), "as plain text"),
        (SECRET.repeat(3000), "longer than 65536 bytes"),
    ] {
        refused("a https://a.example", stdin.as_bytes(), remedy);
    }
    refused("a https://a.example", b"\xff\xfea\0", "as UTF-8");
}

#[test]
fn a_file_that_cannot_be_created_takes_back_those_before_it() {
    let project = Project::new();
    let pair = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    project.write("own.crt", pair.cert.pem()).write("own.key", pair.signing_key.serialize_pem());
    project.credential("a_client.key", "another's");
    let before = project.files();
    let line = "a https://a.example --ca own.crt --client-certificate own.crt --client-key own.key";
    add(&project, line, SECRET).exits(2).says("a_client.key already exists");
    assert!(project.files() == before);
}

#[test]
fn with_split_roles_the_secret_is_the_executors() {
    let project = Project::split();
    let folder = project.path("credentials/executor");
    // Only root can give it away. For anyone else, the owner is the same throughout.
    let _ = chown(&folder, Some(65534), None);
    add(&project, "git https://a.example", SECRET).ok().prints("credentials/executor/git_token");
    let file = fs::metadata(folder.join("git_token")).unwrap();
    assert_eq!((file.uid(), file.mode() & 0o777), (fs::metadata(&folder).unwrap().uid(), 0o600));
}
