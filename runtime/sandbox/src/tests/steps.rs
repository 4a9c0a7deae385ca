//! What each step may do, and what is made of its result.

use writgate_core::{code::Code, observation::Observation, plan::Receipt};

use super::*;

#[tokio::test]
async fn a_handler_that_behaves_inspects_plans_applies_and_observes() {
    let (action, target) = (hostile(), Arc::new(Target::default()));
    target.values.lock().insert("colour".into(), "red".into());
    let params = params(json!({"writes": 2}));

    let facts = action.inspect(id(), &params, target.clone()).await.unwrap();
    assert_eq!(Json::from(facts.clone()), json!({"value": "red"}));

    let plan = action.plan(id(), &params, Some(&facts)).await.unwrap();
    let put = |key| json!({"http": {"method": "PUT", "path": ["kv", key], "body": "blue"}});
    let blue = |name| json!({"name": name, "check": {"equals": "blue"}});
    assert_eq!(
        json!(plan),
        json!({
            "summary": "Set colour to blue",
            "targets": ["colour", "colour-2"],
            "writes": [put("colour"), put("colour-2")],
            "expect": [blue("value"), blue("value_2")],
        })
    );

    target.unsent.lock().clone_from(&plan.writes);
    let receipt = action.apply(id(), &params, target.clone()).await.unwrap();
    assert_eq!(receipt, Receipt::default());

    let observed = action.observe(id(), &params, Some(&receipt), target.clone()).await.unwrap();
    let Observation::Values(values) = observed else { panic!("{observed:?}") };
    assert_eq!(json!(values), json!({ "value": "blue", "value_2": "blue" }));
}

#[tokio::test]
async fn an_absent_fact_has_no_entry() {
    let facts = hostile().inspect(id(), &params(json!({})), Arc::new(Target::default())).await;
    assert_eq!(facts, Ok(Fields::new()));
}

#[tokio::test]
async fn a_host_call_outside_its_step_ends_the_guest_and_reaches_nothing() {
    for (mode, step) in [
        ("write", "inspect"),
        ("write", "plan"),
        ("write", "observe"),
        ("read", "plan"),
        ("read", "apply"),
    ] {
        let target = Arc::default();
        let failure = run(&hostile(), step, json!({"mode": mode}), &target).await.unwrap_err();
        assert_eq!(failure.code, Code::HandlerMisbehaved, "{mode} in {step}");
        assert!(failure.message.contains(&format!("{mode} during `{step}`")), "{failure}");
        assert_eq!(*target.calls.lock(), 0, "{mode} in {step}");
    }
}

#[tokio::test]
async fn wasi_has_no_files_environment_sockets_or_name_lookup() {
    for step in STEPS {
        let seen = failure(&hostile(), step, json!({"mode": "probe-wasi"})).await.message;
        assert_eq!(seen, "folders=0 variables=0 arguments=0 tcp=false udp=false lookup=false");
    }
}

#[tokio::test]
async fn a_result_that_breaks_the_contract_is_refused() {
    for (mode, step, code) in [
        ("out-of-bounds", "inspect", "invalid-facts"),
        ("out-of-bounds", "plan", "invalid-plan"),
        ("out-of-bounds", "apply", "handler-size-limit"),
        ("out-of-bounds", "observe", "handler-size-limit"),
        ("return-nothing", "plan", "invalid-plan"),
        ("leave-routes", "plan", "invalid-plan"),
        ("set-header", "plan", "invalid-plan"),
        ("skip-read", "observe", "handler-misbehaved"),
    ] {
        let failure = failure(&hostile(), step, json!({"mode": mode})).await;
        assert_eq!(failure.code.as_str(), code, "{mode} in {step}: {failure}");
    }
}

#[tokio::test]
async fn a_guests_failure_becomes_a_kebab_case_code_and_one_short_line() {
    let long = "x".repeat(4000);
    for (text, code, message) in [
        ("not-found", "not-found", "not-found".into()),
        ("Charge NOT_found!", "charge-not-found", "Charge NOT_found!".into()),
        ("a\n\u{1b}[2J", "a-2j", r"a\n\u{1b}[2J".into()),
        ("é", "handler-failed", "é".into()),
        (&long, &long[..64], format!("{}…", &long[..1000])),
    ] {
        let failure = failure(&hostile(), "plan", json!({"mode": "fail", "text": text})).await;
        assert_eq!(failure, Failure::new(Code::parse(code), message));
    }
}

#[tokio::test]
async fn a_panic_is_reported_with_its_message_and_place() {
    let failure =
        failure(&hostile(), "apply", json!({"mode": "panic", "text": "no such room"})).await;
    assert_eq!(failure.code, Code::HandlerTrapped);
    for part in ["`apply`", "src/lib.rs:", "no such room"] {
        assert!(failure.message.contains(part), "{failure}");
    }
}

#[tokio::test]
async fn params_of_other_types_than_the_handlers_are_refused() {
    for more in [json!({"key": 7}), json!({"key": null}), json!({"writes": 256})] {
        assert_eq!(failure(&hostile(), "plan", more).await.code, Code::HandlerMismatch);
    }
}
