//! Decimals, dates, maps, clearing and cut answers, from the agent through policy to the target.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::{harness::*, mcp::proposal};

pub(crate) const EDIT: &str = "offer.edit";
const LIST: &str = "offer.list";

const EDIT_WIT: &str = "
  use writgate:host/types@1.1.0.{write-plan, receipt, observation, failure};
  enum clearable { ends }
  record params {
    /// @decimal(0, 1000, 9)
    price: option<string>,
    /// @format(date-time)
    ends: option<string>,
    /// @max-items(3) @key-max-length(9) @max-length(9)
    labels: option<list<tuple<string, string>>>,
    /// @max-items(3) @key-max-length(9) @range(0, 100) @max-setting(most)
    stock: option<list<tuple<string, u32>>>,
    /// @clears
    clear: option<list<clearable>>,
  }
  record order {
    /// @one-of(PAID, in_review)
    state: string,
    /// @max-length(5)
    note: string,
  }
  record facts {
    /// @max-items(2)
    orders: list<order>,
  }
  inspect: func(params: params) -> result<facts, failure>;
  plan: func(params: params, facts: facts) -> result<write-plan, failure>;
  observe: func(params: params, receipt: option<receipt>) -> result<observation, failure>;";

const EDIT_ACTION: &str = r#"
summary = "Edit the offer"
targets = ["offer"]
read.orders.request = "GET /orders"
facts.orders = "{{ orders }}"
[[write]]
request = "PATCH /offer"
json = { price = "{{ params.price }}", ends = "{{ params.ends }}", labels = "{{ params.labels }}" }"#;

const LIST_WIT: &str = "
  use writgate:host/types@1.1.0.{failure};
  record params { all: option<bool> }
  record order {
    /// @max-length(60000)
    note: string,
  }
  record facts {
    /// @max-items(50)
    orders: list<order>,
  }
  inspect: func(params: params) -> result<facts, failure>;";

const LIST_ACTION: &str = r#"
read.orders.request = "GET /orders"
facts.orders = "{{ orders }}""#;

/// A shop with one offer and its orders, an action that edits the one, and one that lists the others.
pub(crate) struct Offers {
    pub project: Project,
    pub target: Target,
    pub bot: String,
}

impl Offers {
    pub(crate) fn new() -> Self {
        let (project, target) = (Project::new(), Target::start());
        target.route("PATCH /offer", |_| Response::json(json!({})));
        target.route("GET /orders", |_| Response::json(json!([])));
        project.connection("shop", &target.url());
        for (action, name, wit, declaration, writes) in [
            (EDIT, "edit", EDIT_WIT, EDIT_ACTION, r#"routes.write = ["PATCH /offer"]"#),
            (LIST, "list", LIST_WIT, LIST_ACTION, ""),
        ] {
            project.run(&["handler", "new", name]).ok();
            let world = "world handler { include writgate:host/imports@1.1.0; export action; }";
            let wit = format!("package local:handler;\ninterface action {{{wit}\n}}\n{world}");
            let manifest = format!(
                "format = 1\nname = \"{name}\"\nversion = \"1.0.0\"\ndescription = \"Offers\"\n\
                 connection = \"http\"\nroutes.read = [\"GET /orders\"]\n{writes}\n\
                 settings.most = {{ type = \"integer\", description = \"Most\", default = 10 }}"
            );
            project.write(&format!("{name}/wit/action.wit"), wit);
            project.write(&format!("{name}/handler.toml"), manifest);
            project.write(&format!("{name}/action.toml"), format!("format = 1{declaration}"));
            Run::of(project.command(&["handler", "build"]).current_dir(project.path(name))).ok();
            project.config(&format!("[actions.\"{action}\"]\nconnection = \"shop\""));
            project.register(&project.path(&format!("{name}/{name}.wasm"))).pin(action, name);
        }
        let bot = project.agent("bot");
        Self { project, target, bot }
    }

    /// The target answers with what is in the cell.
    fn orders(&self) -> Arc<Mutex<Value>> {
        let orders = Arc::new(Mutex::new(json!([])));
        let shown = orders.clone();
        self.target.route("GET /orders", move |_| Response::json(shown.lock().clone()));
        orders
    }
}

#[test]
fn every_digit_key_and_cleared_field_reaches_policy_and_the_target() {
    let Offers { project, target, bot } = &Offers::new();
    project.permit_all().policy(
        r#"@id("dear") forbid (principal, action == Action::"offer.edit", resource)
        when { context.params has price && context.params.price > 50 };"#,
    );
    let server = project.serve();
    let bot = server.agent(bot);
    // As text, since a test's own JSON would round the number.
    let request =
        |params: &str| format!(r#"{{"action": "{EDIT}", "reason": "r", "params": {params}}}"#);
    let over_http = |params| bot.post("/v1/proposals?wait=45", request(params));
    over_http(r#"{"price": 50.000000001}"#).assert_code("forbidden");
    // A float would make these 50, which is allowed.
    let refused = over_http(r#"{"price": 50.000000000000000001}"#).assert_status(422);
    assert_eq!(refused["fields"][0]["code"], "too-many-places");
    let answer = bot.call_tool("propose_action", request(r#"{"price": 50.000000000000000002}"#));
    assert!(answer.to_string().contains("too-many-places"), "{answer}");
    over_http(r#"{"price": 49.999999999}"#).assert_state("accepted");

    bot.propose(EDIT, json!({ "ends": "2030-01-01T01:00:00+02:00" })).assert_state("accepted");
    let refused = bot.propose(EDIT, json!({ "ends": "" })).assert_status(422);
    assert!(refused["fields"][0]["message"].as_str().unwrap().contains(r#""clear": ["ends"]"#));
    bot.propose(EDIT, json!({ "clear": ["ends"] })).assert_state("accepted");
    // Keys that differ as little as two spellings of a field do are no retry of each other.
    for key in ["my-app", "my_app"] {
        bot.propose(EDIT, json!({ "labels": { key: "web" } })).assert_state("accepted");
    }
    let sent: Vec<_> = target.writes().into_iter().map(|write| write.body).collect();
    assert_eq!(
        sent,
        [
            r#"{"price":49.999999999}"#,
            r#"{"ends":"2029-12-31T23:00:00Z"}"#,
            r#"{"ends":null}"#,
            r#"{"labels":{"my-app":"web"}}"#,
            r#"{"labels":{"my_app":"web"}}"#,
        ]
    );
}

#[test]
fn a_rule_judges_each_item_of_the_facts_which_are_never_cut() {
    let offers = Offers::new();
    let (Offers { project, target, bot }, orders) = (&offers, offers.orders());
    project.permit_all().policy(
        r#"@id("review") @any("context.facts.orders") @reason("An order is in review")
        forbid (principal, action == Action::"offer.edit", resource)
        when { context.item.state == "in_review" };"#,
    );
    let server = project.serve();
    let order = |state: &str, note: &str| json!({ "state": state, "note": note });
    let (paid, held) = (order("PAID", ""), order("in_review", ""));
    let mut ids = Vec::new();
    for (price, shown, code) in [
        (1, json!([paid, held]), "forbidden"),
        (2, json!([paid, paid, held]), "invalid-facts"),
        (3, json!([order("PAID", "too long")]), "invalid-facts"),
        (4, json!([paid, paid]), "accepted"),
    ] {
        *orders.lock() = shown;
        let reply = server.agent(bot).propose(EDIT, json!({ "price": price }));
        ids.push(reply.assert_code(code).id());
    }
    assert_eq!(target.writes().len(), 1);
    project.run(&["policy", "explain", &ids[0]]).prints(r#"context.item.state is "in_review""#);

    project.write(
        "policies/offers.test.toml",
        r#"format = 1
        [[case]]
        name = "an order in review holds the offer"
        agent = "bot"
        action = "offer.edit"
        params = { price = 12.5 }
        facts.orders = [{ state = "PAID", note = "" }, { state = "in_review", note = "" }]
        expect = "block"
        rules = ["review"]"#,
    );
    project.run(&["policy", "test"]).ok().prints("1 passed");
}

#[test]
fn a_reads_long_answer_is_cut_and_says_so_wherever_it_is_asked_for() {
    let offers = Offers::new();
    let (Offers { project, bot: key, .. }, orders) = (&offers, offers.orders());
    let server = project.permit_all().serve();
    let bot = server.agent(key);
    *orders.lock() = json!([{ "note": "short" }]);
    assert_eq!(bot.propose(LIST, json!({}))["observed"], json!({ "orders": *orders.lock() }));

    // More than a handler can otherwise hand to the host.
    *orders.lock() = json!([{ "note": "short" }, { "note": "x".repeat(2_200_000) }]);
    let answer = bot.propose(LIST, json!({})).assert_state("executed");
    assert_eq!(answer["observed"]["orders"][1]["note"].as_str().unwrap().len(), 60_000);
    assert_eq!(answer["observed"]["_cut"], json!(["orders[1].note"]));

    *orders.lock() = json!(vec![json!({ "note": "n" }); 51]);
    let told = "cut short or left out, in `orders`.";
    assert!(bot.call_tool("propose_action", proposal(LIST, json!({}))).to_string().contains(told));
    server.run(key, &["propose", LIST, "--reason", "r"]).ok().prints(told);
}

#[test]
fn two_actions_of_one_handler_share_a_tool_schema_that_keeps_a_maps_type() {
    let Offers { project, target: _target, bot } = &Offers::new();
    project.config("[actions.\"offer.bulk\"]\nconnection = \"shop\"\nsettings.most = 50");
    let server = project.pin("offer.bulk", "edit").permit_all().serve();
    let tools = server.agent(bot).tools().to_string();
    let values = json!({ "type": "integer", "minimum": 0, "maximum": 50 });
    assert!(tools.contains(&format!(r#""additionalProperties":{values}"#)), "{tools}");
    assert!(tools.contains("For offer.edit: `stock.*` is at most 10."), "{tools}");
}
