//! `mail-send` and SMTP connections against Mailpit.

use reqwest::Method;

use crate::{
    harness::*,
    start::{Authority, Mailpit, PASSWORD, Security},
};

const SUBJECT: &str =
    "Grüße, and a subject that is too long to stand on one line of a mail's header";
const BODY: &str = "Hello\n.\nA dot alone ends no mail. 👋";

struct Office {
    mailpit: Mailpit,
    project: Project,
    bot: String,
}

impl Office {
    /// `lines` end the connection's table.
    fn new(security: Security, lines: &str) -> Self {
        let (mailpit, project) = (Mailpit::start(security), Project::new());
        project.credential("password", PASSWORD).credential("ca", &mailpit.authority.pem());
        project.config(&format!(
            "[connections.mail]\nkind = \"smtp\"\nurl = \"{}\"\n{lines}\n\
             auth = {{ kind = \"password\", username = \"bot\", credential = \"password\" }}",
            mailpit.url
        ));
        let lines = "connection = \"mail\"\nsettings.from = \"bot@example.com\"";
        let bot = project.action("mail.send", "mail-send", lines).permit_all().agent("bot");
        Self { mailpit, project, bot }
    }

    fn send(&self, server: &Server, to: &str) -> Reply {
        let params = json!({ "to": to, "subject": SUBJECT, "body": BODY });
        server.agent(&self.bot).propose("mail.send", params)
    }
}

#[test]
fn a_mail_arrives_once_and_whole_and_is_never_called_executed() {
    for (security, lines) in [
        (Security::StartTls, "ca = \"ca\""),
        (Security::Tls, "ca = \"ca\""),
        (Security::Plaintext, "plaintext = true"),
    ] {
        let office = Office::new(security, lines);
        office.project.run(&["check", "--online"]).ok().prints("opened a session");
        let server = office.project.serve();
        let sent = office.send(&server, "ada@example.com").assert_state("unconfirmed");
        assert_eq!(office.send(&server, "ada@example.com").id(), sent.id());

        let [mail] = &office.mailpit.messages()[..] else { panic!("not one mail by {security:?}") };
        assert_eq!(mail["From"]["Address"], "bot@example.com");
        assert_eq!(mail["To"], json!([{ "Name": "", "Address": "ada@example.com" }]));
        assert_eq!(mail["Subject"], SUBJECT);
        assert_eq!(mail["Text"].as_str().unwrap().replace("\r\n", "\n").trim_end(), BODY);
        assert!(mail["MessageID"].as_str().unwrap().starts_with(&sent.id()));
    }
}

#[test]
fn nothing_is_sent_past_a_wrong_password_or_a_certificate_of_another_authority() {
    for security in [Security::StartTls, Security::Tls] {
        let office = Office::new(security, "ca = \"ca\"");
        let server = office.project.serve();
        office.project.credential("password", "another-password");
        office
            .send(&server, "a@example.com")
            .assert_state("denied")
            .assert_code("credential-refused");
        office.project.credential("password", PASSWORD).credential("ca", &Authority::new().pem());
        office
            .send(&server, "b@example.com")
            .assert_state("denied")
            .assert_code("target-unreachable");
        assert_eq!(office.mailpit.messages().len(), 0);
    }
}

#[test]
fn a_server_without_starttls_is_not_given_the_password() {
    let office = Office::new(Security::Plaintext, "");
    let refused = office.send(&office.project.serve(), "a@example.com").assert_state("denied");
    assert!(refused.text.contains("does not offer STARTTLS"), "{}", refused.text);
    assert_eq!(office.mailpit.messages().len(), 0);
}

#[test]
fn a_refused_recipient_is_a_failure() {
    let office = Office::new(Security::StartTls, "ca = \"ca\"");
    let chaos = json!({ "Recipient": { "ErrorCode": 550, "Probability": 100 } });
    Reply::to(office.mailpit.api.request(Method::PUT, "/chaos").json(&chaos)).assert_status(200);
    let server = office.project.serve();
    office.send(&server, "a@example.com").assert_state("failed").assert_code("target-refused");
    assert_eq!(office.mailpit.messages().len(), 0);
}
