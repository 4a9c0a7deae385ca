//! The PowerDNS Authoritative Server, with the zone example.com. Its API key is [`PASSWORD`].

use reqwest::Method;

use super::{PASSWORD, Service, free_port};
use crate::harness::{Api, Reply, Run, json};

const SCHEMA: &str = "/usr/share/pdns-backend-sqlite3/schema/schema.sqlite3.sql";

pub(crate) struct PowerDns {
    pub url: String,
    dns_port: u16,
    service: Service,
}

impl PowerDns {
    pub(crate) fn start() -> Self {
        let (mut service, port, dns_port) = (Service::new("powerdns"), free_port(), free_port());
        Run::of(service.command("sqlite3", "zones.db").arg(format!(".read {SCHEMA}"))).ok();
        let arguments = format!(
            "--no-config --socket-dir=. --launch=gsqlite3 --gsqlite3-database=zones.db
             --security-poll-suffix= --local-address=127.0.0.1 --local-port={dns_port}
             --query-local-address=127.0.0.1 --api=yes --api-key={PASSWORD}
             --webserver-address=127.0.0.1 --webserver-port={port}"
        );
        service.spawn(&mut service.command("pdns_server", &arguments));
        let url = format!("http://127.0.0.1:{port}");
        let zones = |method| {
            let request = Api::new(&url, None).request(method, "/api/v1/servers/localhost/zones");
            request.header("X-API-Key", PASSWORD)
        };
        service.await_answer(zones(Method::GET));
        let zone =
            json!({ "name": "example.com.", "kind": "Native", "nameservers": ["ns.example.com."] });
        Reply::to(zones(Method::POST).json(&zone)).assert_status(201);
        Self { url, dns_port, service }
    }

    /// What `dig +short` prints.
    #[track_caller]
    pub(crate) fn dig(&self, name: &str, kind: &str) -> String {
        self.service.run("dig", &format!("+short @127.0.0.1 -p {} {name} {kind}", self.dns_port))
    }
}
