//! `powerdns-record` against PowerDNS, with `dig` as the witness.

use std::process::Command;

use crate::{
    harness::*,
    start::{PASSWORD, PowerDns},
};

/// The steps that an operator types. It returns the agent's key.
fn set_up(project: &Project, dns: &PowerDns) -> String {
    project.credential("dns_token", &format!("{PASSWORD}\n")).config(&format!(
        r#"
[connections.dns]
kind = "http"
url = "{}"
auth = {{ kind = "header", name = "X-API-Key", credential = "dns_token" }}

[actions."dns.record.update"]
connection = "dns"
settings = {{ zones = ["example.com"] }}"#,
        dns.url
    ));
    let key = project.pin(DNS, "powerdns-record").agent("bot");
    project.policy(
        r#"permit (principal == Agent::"bot", action == Action::"dns.record.update", resource);"#,
    );
    key
}

#[test]
fn a_record_that_curl_proposes_is_served() {
    let (dns, project) = (PowerDns::start(), Project::new());
    let (bot, server) = (set_up(&project, &dns), project.serve());
    assert_eq!(dns.dig("www.example.com", "A"), "");

    let proposal = json!({ "action": DNS, "params": dns_record("192.0.2.1"), "reason": "Moved" });
    let mut curl = Command::new("curl");
    curl.env_clear().arg(format!("{}/v1/proposals?wait=5", server.agents_url()));
    curl.args(["-H", &format!("Authorization: Bearer {bot}"), "--json", &proposal.to_string()]);
    let answer = Run::of(&mut curl).ok().json();

    let done = server.agent(&bot).await_state(answer["proposal_id"].as_str().unwrap(), "executed");
    assert_eq!(done["observed"], json!({ "values": ["192.0.2.1"], "ttl": 300 }));
    assert_eq!(dns.dig("www.example.com", "A"), "192.0.2.1");
    project.run(&["audit", "verify"]).ok();
    assert!(!server.log().contains(PASSWORD));
}

#[test]
fn every_type_of_record_reads_back_in_the_form_that_powerdns_gives_it() {
    let (dns, project) = (PowerDns::start(), Project::new());
    let (bot, server) = (set_up(&project, &dns), project.serve());
    let set = |name: &str, kind: &str, value: &str| {
        let params =
            json!({ "zone": "example.com", "name": name, "type": kind, "value": value, "ttl": 60 });
        server.agent(&bot).propose(DNS, params)
    };
    let (long, split) = ("k".repeat(300), format!(r#""{}" "{}""#, "k".repeat(255), "k".repeat(45)));
    for (name, kind, value, served) in [
        ("WWW.Example.com.", "A", "192.0.2.1", "192.0.2.1"),
        ("www.example.com", "A", "192.0.2.2", "192.0.2.2"),
        ("www.example.com", "AAAA", "2001:0DB8:0:0:0:0:0:1", "2001:db8::1"),
        ("mapped.example.com", "AAAA", "::ffff:c000:201", "::ffff:192.0.2.1"),
        ("shop.example.com", "CNAME", "Shops.Example.NET", "shops.example.net."),
        ("example.com", "TXT", "v=spf1 -all", r#""v=spf1 -all""#),
        ("_quoted.example.com", "TXT", r#"a "b" \c; é"#, r#""a \"b\" \\c; \195\169""#),
        ("key._domainkey.example.com", "TXT", &long, &split),
    ] {
        set(name, kind, value).assert_state("executed");
        assert_eq!(dns.dig(name, kind), served);
    }

    // A name with a CNAME can have no other record, and PowerDNS says so.
    set("shop.example.com", "A", "192.0.2.3").assert_state("failed").assert_code("target-refused");
    project.credential("dns_token", "another-token");
    set("www.example.com", "A", "192.0.2.3").assert_state("denied");
    assert_eq!(dns.dig("www.example.com", "A"), "192.0.2.2");
}
