//! The metrics as a real Prometheus reads them, and the alert rules as promtool judges them.

use std::{fs, path::Path, process::Command};

use reqwest::Method;

use crate::{
    harness::*,
    start::{Service, free_port},
};

const RULES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/prometheus");

#[test]
fn the_alert_rules_are_valid_and_fire_when_they_should() {
    for arguments in [["check", "rules", "alerts.yml"], ["test", "rules", "alerts.test.yml"]] {
        Run::of(Command::new("promtool").args(arguments).current_dir(RULES)).ok();
    }
}

#[test]
fn prometheus_scrapes_every_metric_that_the_rules_name() {
    let (project, target) = (Project::new(), Target::start());
    project.with_refunds(&target).permit_all().credential("token", TOKEN);
    project.config(&format!(
        "[[notify]]\nkind = \"ntfy\"\nurl = \"{}/topic\"\ncredential = \"token\"",
        target.url()
    ));
    let (key, bot) =
        (project.run(&["scraper", "add", "prometheus"]).ok().stdout, project.agent("bot"));
    let server = project.serve();
    server.agent(&bot).propose(REFUND, refund(100)).assert_state("executed");
    project.run(&["pause"]).ok();

    let (mut prometheus, port) = (Service::new("prometheus"), free_port());
    let address = server.people_url().trim_start_matches("http://");
    let job = json!({
        "job_name": "writgate",
        "scrape_interval": "2s",
        "authorization": { "credentials_file": "writgate.key" },
        "static_configs": [{ "targets": [address] }],
    });
    prometheus
        .write("writgate.key", key)
        .write("config.yml", json!({ "scrape_configs": [job] }).to_string());
    let arguments = format!(
        "--config.file config.yml --storage.tsdb.path data --web.listen-address 127.0.0.1:{port}"
    );
    prometheus.spawn(&mut prometheus.command("prometheus", &arguments));
    let api = Api::new(&format!("http://127.0.0.1:{port}"), None);
    prometheus.await_answer(api.request(Method::GET, "/-/ready"));

    let rules = fs::read_to_string(Path::new(RULES).join("alerts.yml")).unwrap();
    let words = rules.split(|character: char| !character.is_ascii_lowercase() && character != '_');
    let names: Vec<_> = words.filter(|word| word.starts_with("writgate_")).collect();
    assert!(names.len() > 10, "{names:?}");
    for name in names {
        eventually(&format!("Prometheus has {name}"), || {
            !api.get(&format!("/api/v1/query?query={name}"))["data"]["result"][0].is_null()
        });
    }
}
