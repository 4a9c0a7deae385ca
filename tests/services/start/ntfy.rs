//! ntfy, closed to all but one token, which may use the topic [`Ntfy::TOPIC`].

use reqwest::Method;

use super::{PASSWORD, Service, free_port, installed};
use crate::harness::{Api, Run, Value};

pub(crate) struct Ntfy {
    /// Without the topic.
    pub url: String,
    pub token: String,
    _service: Service,
}

impl Ntfy {
    pub(crate) const TOPIC: &str = "approvals";

    pub(crate) fn start() -> Self {
        let (mut service, port) = (Service::new("ntfy"), free_port());
        let url = format!("http://127.0.0.1:{port}");
        let config = "auth-file: auth.db\nauth-default-access: deny-all";
        service.write("server.yml", format!("listen-http: 127.0.0.1:{port}\n{config}\n"));
        let ntfy = |service: &Service, arguments: &str| {
            let mut command = service.command(installed("ntfy").join("bin/ntfy"), arguments);
            command.env("NTFY_CONFIG_FILE", "server.yml").env("NTFY_PASSWORD", PASSWORD);
            command
        };
        service.spawn(&mut ntfy(&service, "serve"));
        service.await_answer(Api::new(&url, None).request(Method::GET, "/v1/health"));
        Run::of(&mut ntfy(&service, "user add bot")).ok();
        Run::of(&mut ntfy(&service, &format!("access bot {} rw", Self::TOPIC))).ok();
        let said = Run::of(&mut ntfy(&service, "token add bot")).ok().to_string();
        let token = said.split_whitespace().find(|word| word.starts_with("tk_")).unwrap().into();
        Self { url, token, _service: service }
    }

    /// What was published to the topic, oldest first.
    pub(crate) fn messages(&self) -> Vec<Value> {
        let api = Api::new(&self.url, Some(&self.token));
        let reply = api.get(&format!("/{}/json?poll=1", Self::TOPIC)).assert_status(200);
        reply.text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}
