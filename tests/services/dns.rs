//! The `powerdns-*` handlers against PowerDNS, with `dig` as the witness.

use std::process::Command;

use crate::{
    harness::*,
    start::{PASSWORD, PowerDns},
};

const ADD: &str = "dns.record.add";
const REMOVE: &str = "dns.record.remove";
const GET: &str = "dns.record.get";
const SPF: &str = "v=spf1 mx -all";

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

/// The same with all four actions, and further zones.
fn set_up_all(project: &Project, dns: &PowerDns) -> String {
    let key = set_up(project, dns);
    let zones = r#"["example.com", "example.net", "example.org"]"#;
    project.edit_config(r#"zones = ["example.com"] }"#, &format!("zones = {zones} }}"));
    for (action, handler) in [(ADD, "add"), (REMOVE, "remove"), (GET, "get")] {
        let lines = format!("connection = \"dns\"\nsettings.zones = {zones}");
        project.action(action, &format!("powerdns-{handler}"), &lines);
    }
    project.permit_all();
    key
}

fn record(name: &str, kind: &str, value: &str) -> Value {
    let zone = &name[name.rfind("example.").unwrap()..];
    json!({ "zone": zone, "name": name, "type": kind, "value": value })
}

fn with(mut params: Value, field: &str, value: impl Into<Value>) -> Value {
    params[field] = value.into();
    params
}

fn setting(name: &str, kind: &str, value: &str) -> Value {
    with(record(name, kind, value), "ttl", 300)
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

    project.credential("dns_token", "another-token");
    set("www.example.com", "A", "192.0.2.3").assert_state("denied");
    assert_eq!(dns.dig("www.example.com", "A"), "192.0.2.2");
}

#[test]
fn a_domains_mail_moves_to_a_new_provider_and_its_other_texts_stay() {
    let (dns, project, apex) = (PowerDns::start(), Project::new(), "example.com");
    let others = [r#""google-site-verification=abc""#, r#""two " "strings \195\169""#];
    dns.set(apex, "TXT", &[others[0], others[1], &format!("\"{SPF}\""), "#\"standby\""]);
    dns.set(apex, "MX", &["10 Mail.example.com.", "20 backup.example.com."]);
    dns.set("_dmarc.example.com", "TXT", &[r#""v=DMARC1; p=none""#]);
    let (key, server) = (set_up_all(&project, &dns), project.serve());
    let bot = server.agent(&key);
    let done = |action, params| bot.propose(action, params).assert_state("executed");

    // The agent learns the old values from the gateway alone.
    let before = done(GET, json!({ "zone": apex, "name": apex }));
    let values = |kind: &str| -> Vec<&str> {
        let records = before["observed"]["records"].as_array().unwrap().iter();
        let served = records.filter(|each| each["type"] == kind && each["disabled"] != true);
        served.map(|each| each["value"].as_str().unwrap()).collect()
    };
    let old_spf = values("TXT").into_iter().find(|text| text.starts_with("v=spf1")).unwrap();

    done(ADD, record(apex, "TXT", "provider-verification=42"));
    done(ADD, record("s1._domainkey.example.com", "CNAME", "s1._domainkey.provider.test"));
    let spf = record(apex, "TXT", "v=spf1 include:provider.test -all");
    bot.propose(ADD, spf.clone()).assert_state("denied").assert_code("record-conflict");
    done(ADD, with(spf, "replaces", old_spf));
    done(ADD, record(apex, "MX", "10 mx1.provider.test"));
    done(ADD, record(apex, "MX", "20 MX2.provider.test."));
    for old in values("MX") {
        done(REMOVE, record(apex, "MX", old));
    }
    done(ADD, record("_imaps._tcp.example.com", "SRV", "0 1 993 imap.provider.test"));
    let dmarc = record("_dmarc.example.com", "TXT", "v=DMARC1; p=reject");
    done(ADD, with(dmarc, "replaces", "v=DMARC1; p=none"));

    assert_eq!(dns.dig(apex, "MX"), "10 mx1.provider.test.\n20 mx2.provider.test.");
    let new = [r#""provider-verification=42""#, r#""v=spf1 include:provider.test -all""#];
    assert_eq!(dns.dig(apex, "TXT"), [others[0], new[0], others[1], new[1]].join("\n"));
    assert_eq!(dns.stored(apex, "TXT").last().unwrap(), "#\"standby\"");
    assert_eq!(dns.dig("s1._domainkey.example.com", "CNAME"), "s1._domainkey.provider.test.");
    assert_eq!(dns.dig("_imaps._tcp.example.com", "SRV"), "0 1 993 imap.provider.test.");
    assert_eq!(dns.dig("_dmarc.example.com", "TXT"), r#""v=DMARC1; p=reject""#);
}

#[test]
fn a_value_of_each_type_is_added_and_removed() {
    let (dns, project) = (PowerDns::start(), Project::new());
    let (key, server) = (set_up_all(&project, &dns), project.serve());
    for (name, kind, value, served) in [
        ("*.example.com", "A", "192.0.2.1", "192.0.2.1"),
        ("a.example.com", "AAAA", "::ffff:192.0.2.1", "::ffff:192.0.2.1"),
        ("a.example.com", "CNAME", "Web.Example.NET.", "web.example.net."),
        ("a.example.com", "TXT", "é \"b\"", r#""\195\169 \"b\"""#),
        ("a.example.com", "MX", "0 .", "0 ."),
        ("_sip._udp.example.com", "SRV", "0 0 0 .", "0 0 0 ."),
        ("example.com", "CAA", "128 ISSUE ca.test; id=1", r#"128 issue "ca.test; id=1""#),
    ] {
        let propose = |action| server.agent(&key).propose(action, record(name, kind, value));
        propose(ADD).assert_state("executed");
        assert_eq!(dns.dig(name, kind), served);
        propose(REMOVE).assert_state("executed");
        assert_eq!(dns.dig(name, kind), "");
        propose(REMOVE).assert_code("value-not-found");
    }
}

#[test]
fn an_ipv6_address_that_powerdns_spells_with_dots_can_be_kept() {
    let (dns, project, name) = (PowerDns::start(), Project::new(), "v6.example.com");
    dns.set(name, "AAAA", &["::ffff:c000:201", "::c000:202", "#::ffff:c000:203"]);
    let (key, server) = (set_up_all(&project, &dns), project.serve());
    let before = dns.stored(name, "AAAA");
    for action in [ADD, REMOVE] {
        let params = record(name, "AAAA", "2001:db8::1");
        server.agent(&key).propose(action, params).assert_state("executed");
    }
    assert_eq!(dns.stored(name, "AAAA"), before);
}

#[test]
fn what_is_said_of_a_wildcard_is_what_powerdns_answers_in_a_zone_of_any_size() {
    for is_too_large in [false, true] {
        let (dns, project) = (PowerDns::start(), Project::new());
        dns.set("off.example.com", "A", &["#192.0.2.1"]);
        if is_too_large {
            project.config("[caps]\nreply_bytes = 8192");
            dns.set(
                "big.example.com",
                "TXT",
                &[&vec![format!("\"{}\"", "x".repeat(200)); 50].join(" ")],
            );
        }
        let (key, server) = (set_up_all(&project, &dns), project.serve());
        let done =
            |action, params| server.agent(&key).propose(action, params).assert_state("executed");
        let check = |name: &str, address: &str| {
            let read = done(GET, json!({ "zone": "example.com", "name": name }));
            let mut records = read["observed"]["records"].as_array().unwrap().iter();
            let told = records.find(|each| each["wildcard"] == "*.example.com");
            assert_eq!(told.map_or("", |each| each["value"].as_str().unwrap()), address, "{name}");
            assert_eq!(dns.dig(name, "A"), address, "{name}");
        };
        done(DNS, setting("*.example.com", "A", "192.0.2.9"));
        check("off.example.com", "192.0.2.9");

        for (name, host) in [
            ("shop.example.com", "shop.example.com"),
            ("_acme-challenge.blog.example.com", "blog.example.com"),
        ] {
            let added = done(ADD, record(name, "TXT", "token"));
            assert!(
                added.text.contains(&format!("; {host} then stops resolving for A")),
                "{}",
                added.text
            );
            check(host, "");
            check(&format!("a.{host}"), "");
            let removed = done(REMOVE, record(name, "TXT", "token"));
            assert!(removed.text.contains("*.example.com then answers"), "{}", removed.text);
            check(host, "192.0.2.9");
        }
    }
}

#[test]
fn setting_a_record_deletes_no_text_and_none_of_several_values_unless_it_lists_them() {
    let (dns, project) = (PowerDns::start(), Project::new());
    dns.set("example.com", "TXT", &[&format!("\"{SPF}\"")]);
    dns.set("www.example.com", "A", &["192.0.2.1", "192.0.2.2"]);
    let (key, server) = (set_up(&project, &dns), project.serve());
    for (name, kind, new, old, served) in [
        ("example.com", "TXT", "token=1", vec![SPF], r#""token=1""#),
        ("www.example.com", "A", "192.0.2.3", vec!["192.0.2.1", "192.0.2.2"], "192.0.2.3"),
    ] {
        let (before, params) = (dns.dig(name, kind), setting(name, kind, new));
        let set = |params| server.agent(&key).propose(DNS, params);
        set(params.clone()).assert_state("denied").assert_code("would-drop-values");
        set(with(params.clone(), "replaces", &old[1..])).assert_code("would-drop-values");
        assert_eq!(dns.dig(name, kind), before);
        set(with(params, "replaces", old)).assert_state("executed");
        assert_eq!(dns.dig(name, kind), served);
    }
}

#[test]
fn a_disabled_value_is_kept_also_in_a_zone_that_is_too_large_for_one_reply() {
    let (dns, project, www) = (PowerDns::start(), Project::new(), "www.example.com");
    dns.set(www, "A", &["192.0.2.1", "#192.0.2.9"]);
    dns.set("lab.example.com", "NS", &["ns.example.net."]);
    project.config("[caps]\nreply_bytes = 8192");
    let (key, server) = (set_up(&project, &dns), project.serve());
    let set = |name, address| server.agent(&key).propose(DNS, setting(name, "A", address));

    let kept = set(www, "192.0.2.1").assert_state("executed");
    assert!(kept.text.contains("1 disabled value is kept"), "{}", kept.text);
    assert_eq!(dns.stored(www, "A"), ["#192.0.2.9", "192.0.2.1"]);

    let filler: Vec<_> = (0..50).map(|n| format!("\"{n}{}\"", "x".repeat(200))).collect();
    dns.set("big.example.com", "TXT", &filler.iter().map(String::as_str).collect::<Vec<_>>());
    set(www, "192.0.2.2").assert_state("executed");
    assert_eq!(dns.stored(www, "A"), ["#192.0.2.9", "192.0.2.2"]);
    set("new.example.com", "192.0.2.3").assert_state("executed");
    set("a.lab.example.com", "192.0.2.3").assert_code("record-not-served");
}

#[test]
fn what_would_be_refused_or_not_served_is_denied_before_a_person_is_asked() {
    let (dns, project) = (PowerDns::start(), Project::new());
    dns.set("www.example.com", "A", &["192.0.2.1"]);
    dns.set("shop.example.com", "CNAME", &["shops.example.net."]);
    dns.set("lab.example.com", "NS", &["ns.lab.example.com."]);
    dns.add_zone("prod.example.com", json!({ "kind": "Native" }));
    dns.add_zone("example.net", json!({ "kind": "Slave", "masters": ["127.0.0.1:1"] }));
    dns.add_zone("example.org", json!({ "kind": "Master", "soa_edit_api": "" }));
    let key = set_up_all(&project, &dns);
    let server = project.escalate_all().serve();
    for action in [DNS, ADD] {
        let propose =
            |name, kind, value| server.agent(&key).propose(action, setting(name, kind, value));
        for (name, kind, value, code) in [
            ("www.example.com", "CNAME", "web.example.net", "record-conflict"),
            ("shop.example.com", "TXT", "token=1", "record-conflict"),
            ("db.prod.example.com", "A", "192.0.2.2", "name-outside-zone"),
            ("a.b.c.d.e.f.g.h.prod.example.com", "A", "192.0.2.2", "name-outside-zone"),
            ("db.lab.example.com", "A", "192.0.2.2", "record-not-served"),
            ("www.example.net", "A", "192.0.2.2", "record-not-served"),
            ("www.example.org", "A", "192.0.2.2", "record-not-served"),
        ] {
            propose(name, kind, value).assert_state("denied").assert_code(code);
        }
        // Glue is served with the referral.
        propose("ns.lab.example.com", "A", "192.0.2.2").assert_state("pending");
    }
}

#[test]
fn a_batch_moves_a_name_with_one_approval_and_is_undone_in_reverse() {
    let (dns, project, name) = (PowerDns::start(), Project::new(), "shop.example.com");
    dns.set(name, "A", &["192.0.2.1"]);
    dns.set(name, "TXT", &[r#""kept""#]);
    dns.set("old.example.com", "A", &["192.0.2.8", "192.0.2.9"]);
    let (key, owner) = (set_up_all(&project, &dns), project.person("owner", &[]));
    let server = project.escalate_all().serve();
    let (bot, owner) = (server.agent(&key), server.person(&owner));
    let served = || {
        let asked = [(name, "A"), (name, "MX"), (name, "TXT"), ("old.example.com", "A")];
        asked.into_iter().chain([("new.example.com", "A")]).map(|(name, kind)| {
            let mut values = Vec::from_iter(dns.dig(name, kind).lines().map(str::to_owned));
            values.sort();
            values.join(", ")
        })
    };
    let before = Vec::from_iter(served());

    let steps = [
        (DNS, setting("new.example.com", "A", "192.0.2.7")),
        (DNS, setting(name, "A", "192.0.2.2")),
        (ADD, with(record(name, "MX", "10 new.example.com"), "ttl", 300)),
        (ADD, record(name, "TXT", SPF)),
        (REMOVE, record("old.example.com", "A", "192.0.2.9")),
    ];
    let steps = steps.map(|(action, params)| json!({ "action": action, "params": params }));
    let asked = bot.propose_batch(&steps).assert_state("pending");
    let done = owner.approve_at(&asked.path()).assert_state("executed");
    let texts = format!(r#""kept", "{SPF}""#);
    let after = ["192.0.2.2", "10 new.example.com.", &texts, "192.0.2.8", "192.0.2.7"];
    assert_eq!(Vec::from_iter(served()), after);

    owner.take_back(&done);
    assert_eq!(Vec::from_iter(served()), before);
    owner.undo(&done.path()).assert_code("cannot-undo");
}
