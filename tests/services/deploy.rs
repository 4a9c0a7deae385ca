//! `deploy/`, as systemd, dpkg and a real Kubernetes API server judge it.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::Command,
};

use crate::{
    harness::*,
    start::{Kubernetes, Service, installed},
};

const ROLES: [&str; 3] = ["gate", "executor", "reader"];

fn deploy(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../deploy").join(path)
}

#[test]
fn each_unit_scores_two_or_better() {
    for role in ROLES {
        let unit = deploy(&format!("systemd/writgate-{role}.service"));
        Run::of(
            Command::new("systemd-analyze")
                .args(["security", "--offline=true", "--threshold=20"])
                .arg(unit),
        )
        .ok();
    }
}

/// Starts a unit's command as systemd would: with its credentials, and no others, in one folder.
fn start_as_unit(root: &Project, role: &str) -> Server {
    let unit = root.read(&format!("lib/systemd/system/writgate-{role}.service"));
    let added = if role == "executor" {
        "LoadCredential=stripe_token:/credentials/stripe_token"
    } else {
        ""
    };
    let values = |key| unit.lines().chain([added]).filter_map(move |line| line.strip_prefix(key));
    for (name, source) in values("LoadCredential=").map(|value| value.split_once(":/").unwrap()) {
        root.write(&format!("run/{role}/{name}"), root.read(source));
    }
    let command = values("ExecStart=").next().unwrap().split(' ');
    let mut words =
        command.map(|word| word.strip_prefix('/').map_or(word.into(), |path| root.path(path)));
    let mut command = Command::new(words.next().unwrap());
    Server::start(
        command
            .args(words)
            .env_clear()
            .env("CREDENTIALS_DIRECTORY", root.path(&format!("run/{role}"))),
    )
}

#[test]
fn the_package_installs_users_folders_and_units_whose_commands_run() {
    assert!(
        rustix::process::geteuid().is_root(),
        "only root can give folders to the package's users"
    );
    let (root, target) = (Project::empty(), Target::start());
    let mut build = Command::new(deploy("debian/build"));
    build.args(["--binary", env!("CARGO_BIN_EXE_writgate"), "--out"]).arg(root.path("out"));
    let package = Run::of(build.env("DPKG_DEB_COMPRESSOR_TYPE", "none")).ok().stdout;
    let at = format!("--root={}", root.path("").display());
    root.write("var/lib/dpkg/status", "")
        .write("etc/passwd", "root:x:0:0::/root:/bin/sh\n")
        .write("etc/group", "root:x:0:\n");
    let dpkg = |arguments: &[&str]| {
        let options =
            [at.as_str(), "--log=/dev/null", "--force-script-chrootless", "--force-depends"];
        Run::of(Command::new("dpkg").args(options).args(arguments)).ok()
    };
    dpkg(&["--install", package.trim()]).prints("writgate init --split");

    assert!(root.read("usr/share/bash-completion/completions/writgate").contains("serve"));
    let group = root
        .read("etc/group")
        .lines()
        .find_map(|line| line.strip_prefix("writgate:x:")?.strip_suffix(':')?.parse().ok());
    let state = fs::metadata(root.path("var/lib/writgate")).unwrap();
    assert_eq!((state.mode() & 0o7777, Some(state.gid())), (0o2770, group));
    // What the units need of a real system.
    root.write("lib/systemd/system/sysinit.target", "[Unit]\n");
    fs::create_dir(root.path("bin")).unwrap();
    fs::copy("/bin/true", root.path("bin/kill")).unwrap();
    for role in ROLES {
        assert!(root.read("etc/passwd").contains(&format!("writgate-{role}:")));
        let unit = format!("writgate-{role}.service");
        let verified =
            Run::of(Command::new("systemd-analyze").args(["verify", "--man=false", &at, &unit]))
                .ok();
        assert!(!verified.stderr.contains("writgate"), "{verified}");
    }

    let writgate = |arguments: &str| {
        Run::of(
            Command::new(root.path("usr/bin/writgate"))
                .args(arguments.split(' '))
                .current_dir(root.path("")),
        )
        .ok()
    };
    writgate("--version").prints(env!("CARGO_PKG_VERSION"));
    writgate("demo").prints("executed");
    writgate("init --split --state var/lib/writgate --cache var/cache/writgate etc/writgate");
    // The harness adds tables to a config at the top of its folder.
    root.write("writgate.toml", root.read("etc/writgate/writgate.toml"));
    root.edit_config(":8787", ":0").edit_config(":8788", ":0").with_refunds(&target);
    root.write("etc/writgate/writgate.toml", root.read("writgate.toml"));
    root.write(
        "etc/writgate/policies/all.cedar",
        r#"@id("all") permit (principal, action, resource);"#,
    );
    let bot = writgate("--config etc/writgate/writgate.toml agent add bot").stdout;
    let servers = ROLES.map(|role| start_as_unit(&root, role));
    servers[0].agent(bot.trim()).propose(REFUND, refund(2000)).assert_state("executed");
    drop(servers);

    dpkg(&["--purge", "writgate"]);
    assert!(
        !root.path("usr/bin/writgate").exists()
            && root.path("var/lib/writgate/writgate.db").exists()
    );
}

#[test]
fn the_api_server_takes_the_manifests_and_finds_their_pods_restricted() {
    let (cluster, folder) = (Kubernetes::start(), Service::new("kubectl"));
    let binding = json!({
        "metadata": { "name": "gateway" },
        "roleRef": { "kind": "ClusterRole", "name": "cluster-admin" },
        "subjects": [{ "kind": "User", "name": "gateway" }],
    });
    cluster
        .create("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", &binding)
        .assert_status(201);
    folder.write("ca.pem", cluster.authority.pem());
    let arguments = format!(
        "--server {} --certificate-authority ca.pem --token {} --warnings-as-errors apply --validate=strict -k",
        cluster.url,
        Kubernetes::TOKEN
    );
    let mut apply = folder.command(installed("kubectl").join("bin/kubectl"), &arguments);
    Run::of(apply.arg(deploy("kubernetes")))
        .ok()
        .prints("networkpolicy.networking.k8s.io/default-deny created");

    for (name, role) in [("gate", "gate"), ("writer", "executor"), ("reader", "executor")] {
        let deployment = cluster
            .get(&format!("/apis/apps/v1/namespaces/writgate/deployments/{name}"))
            .assert_status(200);
        let pod = &deployment["spec"]["template"];
        let policy = cluster
            .get(&format!("/apis/networking.k8s.io/v1/namespaces/writgate/networkpolicies/{name}"));
        let selected = policy["spec"]["podSelector"]["matchLabels"].as_object().unwrap();
        assert!(
            selected.iter().all(|(label, value)| pod["metadata"]["labels"][label] == *value),
            "{name}"
        );

        // Its own command line and config run, once they are moved to SQLite and to loopback.
        let project = Project::split();
        let config = fs::read_to_string(deploy("kubernetes/writgate.toml")).unwrap();
        let tables =
            config.split_once("[store]").unwrap().0.replace("0.0.0.0:878", "127.0.0.1:0\" # ");
        project.write("writgate.toml", tables.replace("/var/cache/writgate", "cache"));
        let arguments = pod["spec"]["containers"][0]["args"].as_array().unwrap().iter();
        let arguments: Vec<_> = arguments
            .map(|each| each.as_str().unwrap().replace("0.0.0.0:8789", "127.0.0.1:0"))
            .collect();
        let mut command = project.command(&[]);
        let server = Server::start(
            command
                .args(arguments)
                .env("CREDENTIALS_DIRECTORY", project.path(&format!("credentials/{role}"))),
        );
        let own = Api::new(server.ready["metrics"].as_str().unwrap(), None);
        for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
            let path = pod["spec"]["containers"][0][probe]["httpGet"]["path"].as_str().unwrap();
            eventually(&format!("{name} passes its {probe}"), || own.get(path).status == 200);
        }
        project
            .write("writgate.toml", config)
            .write(&format!("credentials/{role}/store_password"), "test-only");
        project.run(&["check", "--role", role]).ok();
    }
}
