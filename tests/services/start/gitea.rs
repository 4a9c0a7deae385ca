//! Gitea, where the user `bot` has [`PASSWORD`] and the repository `bot/app`.

use std::fs;

use reqwest::Method;

use super::{PASSWORD, Service, free_port, installed};
use crate::harness::{Api, json};

pub(crate) struct Gitea {
    /// The API's, which ends in `/api/v1`.
    pub url: String,
    /// Of `bot`, with the least that the issue handlers need.
    pub token: String,
    /// As `bot`, with every right.
    pub api: Api,
    /// What `api` logs in with.
    pub full_token: String,
    service: Service,
}

impl Gitea {
    pub(crate) fn start() -> Self {
        let (mut service, port) = (Service::new("gitea").unprivileged(), free_port());
        // Its user may not be able to enter the folder that it is installed in.
        let (source, program) = (installed("gitea").join("bin/gitea"), service.path("gitea"));
        fs::hard_link(&source, &program).or_else(|_| fs::copy(source, &program).map(drop)).unwrap();
        let config = format!(
            "[server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nROOT_URL = http://127.0.0.1:{port}/\n\
             DISABLE_SSH = true\n\
             OFFLINE_MODE = true\n[database]\nDB_TYPE = sqlite3\n[security]\nINSTALL_LOCK = true\n\
             [oauth2]\nINVALIDATE_REFRESH_TOKENS = true\n[cron.update_checker]\nENABLED = false\n"
        );
        service.write("custom/conf/app.ini", config);
        service.run(&program, "migrate");
        let login = format!("--username bot --email bot@example.com --password {PASSWORD}");
        service.run(&program, &format!("admin user create {login} --must-change-password=false"));
        let token = |name, scopes| {
            let options = format!("--username bot --raw --token-name {name} --scopes {scopes}");
            service.run(&program, &format!("admin user generate-access-token {options}"))
        };
        let (all, token) = (token("all", "all"), token("issues", "write:issue,read:repository"));
        service.spawn(&mut service.command(&program, "web"));
        let url = format!("http://127.0.0.1:{port}/api/v1");
        let api = Api::new(&url, Some(&all));
        service.await_answer(api.request(Method::GET, "/version"));
        api.post("/user/repos", json!({ "name": "app", "private": true })).assert_status(201);
        Self { url, token, api, full_token: all, service }
    }

    pub(crate) fn add_user(&self, name: &str) {
        let login = format!("--username {name} --email {name}@example.com --password {PASSWORD}");
        self.service.run(
            self.service.path("gitea"),
            &format!("admin user create {login} --must-change-password=false"),
        );
    }
}
