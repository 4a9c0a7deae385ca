//! `customer-update` and PostgreSQL connections against PostgreSQL.

use crate::{
    harness::*,
    start::{Authority, PASSWORD, Postgres},
};

const UPDATE: &str = "customer.record.update";

const SCHEMA: &str = "
CREATE TABLE customer (
    id text, tenant text, name text, email text CHECK (email NOT LIKE '%.invalid'), phone text, address text
);
INSERT INTO customer (id, tenant, name, email) VALUES
    ('1', 'acme', 'Ada', 'ada@example.com'),
    ('1', 'globex', 'Hidden One', 'one@globex.example'),
    ('2', 'globex', 'Hidden Two', 'two@globex.example');
CREATE ROLE certified LOGIN;
GRANT SELECT, UPDATE (name, email, phone, address) ON customer TO gateway, certified;";

const STATEMENTS: &str = r#"
[connections.crm.statements.get_customer]
sql = "SELECT name, email, phone, address FROM customer WHERE id = :customer AND tenant = :tenant"
parameters = { customer = "text" }
bind = { tenant = "tenant" }

[connections.crm.statements.update_customer]
sql = """
UPDATE customer SET name = coalesce(:name, name), email = coalesce(:email, email),
    phone = coalesce(:phone, phone), address = coalesce(:address, address)
WHERE tenant = :tenant AND id = :customer"""
parameters = { customer = "text", name = "text", email = "text", phone = "text", address = "text" }
bind = { tenant = "tenant" }"#;

const LOGIN: &str =
    r#"auth = { kind = "password", username = "gateway", credential = "password" }"#;
const UNTOUCHED: &str = "Ada\nHidden One\nHidden Two";

struct Crm {
    database: Postgres,
    project: Project,
    /// The key of an agent whose tenant is `acme`.
    acme: String,
}

impl Crm {
    fn new() -> Self {
        let (database, project) = (Postgres::start(), Project::new());
        database.sql(&format!("CREATE ROLE gateway LOGIN PASSWORD '{PASSWORD}'; {SCHEMA}"));
        project.credential("password", PASSWORD).credential("ca", &database.authority.pem());
        project.config(&format!(
            "[connections.crm]\nkind = \"postgres\"\nurl = \"{}\"\nca = \"ca\"\n{LOGIN}\n{STATEMENTS}",
            database.url()
        ));
        project.action(UPDATE, "customer-update", "connection = \"crm\"").permit_all();
        let acme = project.agent_with("acme-bot", &["tenant=acme"]);
        Self { database, project, acme }
    }

    fn rename(&self, server: &Server, name: &str) -> Reply {
        server.agent(&self.acme).propose(UPDATE, json!({ "customer": "1", "name": name }))
    }

    fn names(&self) -> String {
        self.database.sql("SELECT name FROM customer ORDER BY tenant, id")
    }
}

#[test]
fn another_tenants_record_can_be_neither_read_nor_changed() {
    let crm = Crm::new();
    let (nobody, owner) = (crm.project.agent("nobody"), crm.project.person("owner", &[]));
    let globex = crm.project.agent_with("globex-bot", &["tenant=globex"]);
    let server = crm.project.serve();
    let acme = server.agent(&crm.acme);

    let rename = |customer: &str| json!({ "customer": customer, "name": "Mallory" });
    let theirs = acme.propose(UPDATE, rename("2")).assert_code("customer-not-found");
    let nobodys = acme.propose(UPDATE, rename("3")).assert_code("customer-not-found");
    assert_eq!(theirs["message"].to_string().replace('2', "3"), nobodys["message"].to_string());
    acme.propose(UPDATE, rename("2' OR '1' = '1")).assert_status(422);
    let named = json!({ "customer": "2", "name": "Mallory", "tenant": "globex" });
    acme.propose(UPDATE, named).assert_status(422);
    server.agent(&nobody).propose(UPDATE, rename("1")).assert_code("attribute-missing");
    assert_eq!(crm.names(), UNTOUCHED);

    // Both tenants have a customer 1.
    let name = "Robert'); UPDATE customer SET name = :tenant; --";
    let own = crm.rename(&server, name).assert_state("executed");
    assert_eq!(crm.names(), format!("{name}\nHidden One\nHidden Two"));
    let shown = [&theirs, &own].map(|reply| server.person(&owner).show(&reply.id()).text);
    let audit = crm.project.run(&["audit", "export"]).ok().stdout;
    for text in shown.iter().chain([&audit, &server.log()]) {
        assert!(!text.contains("Hidden") && !text.contains(PASSWORD), "{text}");
    }

    server.agent(&globex).propose(UPDATE, rename("2")).assert_state("executed");
    assert_eq!(crm.names(), format!("{name}\nHidden One\nMallory"));
}

#[test]
fn a_change_is_undone_in_the_agents_own_tenant_unless_someone_has_changed_it_since() {
    let crm = Crm::new();
    let (owner, server) = (crm.project.person("owner", &[]), crm.project.serve());
    let owner = server.person(&owner);
    owner.take_back(&crm.rename(&server, "Grace"));
    assert_eq!(crm.names(), UNTOUCHED);

    let renamed = crm.rename(&server, "Hedy").assert_state("executed");
    crm.database.sql("UPDATE customer SET name = 'Joan' WHERE tenant = 'acme'");
    owner.undo(&renamed.path()).assert_code("changed-since");
    // The statement cannot empty a field again.
    let phone = json!({ "customer": "1", "phone": "+1 202 555 0100" });
    let filled = server.agent(&crm.acme).propose(UPDATE, phone).assert_state("executed");
    owner.undo(&filled.path()).assert_code("cannot-undo");
}

#[test]
fn a_statement_that_changes_more_rows_than_planned_is_rolled_back() {
    let crm = Crm::new();
    crm.project.edit_config("WHERE tenant = :tenant AND", "WHERE tenant = :tenant OR");
    let failed = crm.rename(&crm.project.serve(), "Grace").assert_state("failed");
    failed.assert_code("unexpected-row-count");
    assert_eq!(crm.names(), UNTOUCHED);
}

#[test]
fn a_read_cannot_write_whatever_its_statement_says() {
    let crm = Crm::new();
    let writing = "WITH changed AS (UPDATE customer SET name = 'Changed') SELECT name";
    let server = crm.project.edit_config("SELECT name", writing).serve();
    let refused = crm.rename(&server, "Grace").assert_state("denied");
    assert!(refused.text.contains("read-only transaction"), "{}", refused.text);
    assert_eq!(crm.names(), UNTOUCHED);
}

#[test]
fn a_refusal_or_a_time_out_of_the_database_changes_nothing_and_quotes_no_row() {
    let crm = Crm::new();
    let server = crm.project.edit_config(LOGIN, &format!("{LOGIN}\ntimeout = \"5s\"")).serve();
    let params = json!({ "customer": "1", "email": "ada@example.invalid" });
    let failed = server.agent(&crm.acme).propose(UPDATE, params).assert_state("failed");
    assert!(
        failed.text.contains("SQLSTATE 23514") && !failed.text.contains("Ada"),
        "{}",
        failed.text
    );

    crm.database.sql(
        "CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(600); END';
         CREATE TRIGGER slow BEFORE UPDATE ON customer EXECUTE FUNCTION slow()",
    );
    crm.rename(&server, "Grace").assert_state("denied").assert_code("target-timeout");
    // This would wait for a lock if the database were still at work.
    crm.database.sql("SET lock_timeout = '60s'; DROP TRIGGER slow ON customer");
    assert_eq!(crm.names(), UNTOUCHED);
    crm.rename(&server, "Grace").assert_state("executed");
}

#[test]
fn a_write_that_the_database_gave_up_on_while_its_executor_was_frozen_is_not_left_in_doubt() {
    let crm = Crm::new();
    let mut server = crm.project.edit_config(LOGIN, &format!("{LOGIN}\ntimeout = \"5s\"")).serve();
    crm.database.sql(
        "CREATE TABLE go (); GRANT SELECT ON go TO gateway;
         CREATE FUNCTION held() RETURNS trigger LANGUAGE plpgsql AS
             'BEGIN WHILE NOT EXISTS (SELECT FROM go) LOOP PERFORM pg_sleep(0.01); END LOOP; RETURN NEW; END';
         CREATE TRIGGER held BEFORE UPDATE ON customer FOR EACH ROW EXECUTE FUNCTION held()",
    );
    let has_session = |test: &str| {
        let sessions = "SELECT count(*) FROM pg_stat_activity WHERE usename = 'gateway'";
        crm.database.sql(&format!("{sessions} AND {test}")) != "0"
    };
    let params = json!({ "customer": "1", "name": "Grace" });
    let id = server.agent(&crm.acme).submit(UPDATE, params).id();
    eventually("the update is under way", || has_session("wait_event = 'PgSleep'"));
    server.signal(Signal::STOP);
    crm.database.sql("INSERT INTO go DEFAULT VALUES");
    eventually("the database has given up", || !has_session("xact_start IS NOT NULL"));
    server.signal(Signal::CONT);
    server.agent(&crm.acme).await_state(&id, "denied");
    assert_eq!(crm.names(), UNTOUCHED);
}

#[test]
fn a_session_that_the_database_ended_is_replaced() {
    let crm = Crm::new();
    let server = crm.project.serve();
    crm.rename(&server, "Grace").assert_state("executed");
    let ended = "SELECT bool_and(pg_terminate_backend(pid, 60000)) FROM pg_stat_activity";
    assert_eq!(crm.database.sql(&format!("{ended} WHERE usename = 'gateway'")), "t");
    crm.rename(&server, "Edith").assert_state("executed");
}

#[test]
fn the_online_check_tries_the_login_the_certificates_and_each_statement() {
    let crm = Crm::new();
    let (project, check) = (&crm.project, || crm.project.run(&["check", "--online"]));
    check().ok().prints("accepted the login");
    project.credential("password", "another-password");
    check().exits(1).prints("did not accept the credential");
    project.credential("password", PASSWORD).credential("ca", &Authority::new().pem());
    check().exits(1).prints("certificate");
    project.edit_config("ca = \"ca\"", "plaintext = true");
    check().ok();

    let client = crm.database.authority.issue("certified");
    project.credential("client.pem", &client.certificate).credential("client.key", &client.key);
    project
        .credential("ca", &crm.database.authority.pem())
        .edit_config("plaintext = true", "ca = \"ca\"");
    project.edit_config(LOGIN, "client_certificate = \"client.pem\"\nclient_key = \"client.key\"");
    project.edit_config("postgres://", "postgres://certified@");
    check().ok();

    project.edit_config("coalesce(:phone, phone)", "coalesce(:phone, fone)");
    check().exits(1).prints("update_customer").prints("fone");
    assert_eq!(crm.names(), UNTOUCHED);
}
