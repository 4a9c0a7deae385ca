//! The Home Assistant handlers, the guard and the limits, against Home Assistant.

use std::{path::Path, process::Command};

use parking_lot::MutexGuard;

use crate::{
    harness::*,
    start::{Account, HomeAssistant},
};

const ROOMS: &str = r#"bedroom = ["light.bed_light"], kitchen = ["light.kitchen_lights"], office = ["light.office_rgbw_lights"], hall = ["light.ceiling_lights", "cover.hall_window"], garage = ["cover.garage_door"], attic = ["light.gone"], landing = ["light.landing"], porch = ["light.porch"], shed = ["light.radio", "cover.radio"], loft = ["cover.deaf"]"#;
const BED_LIGHT: &str = "light.bed_light";
const SHUTTER: &str = "cover.hall_window";

/// A project for the shared Home Assistant, where the owner has switched the guard on and the
/// bedroom's light off.
pub(crate) struct House {
    pub home: MutexGuard<'static, HomeAssistant>,
    pub project: Project,
    pub bot: String,
}

impl House {
    pub(crate) fn new() -> Self {
        let (home, project) = (HomeAssistant::shared(), Project::new());
        project.guarded_home(&home.url, &home.owner.id, ROOMS).permit_all();
        let bot = project.credential("home_token", &home.gateway.token).agent("bot");
        let house = Self { home, project, bot };
        house.switch_guard_on(&house.home.owner);
        house.home.call(&house.home.owner, "light/turn_off", BED_LIGHT);
        house
    }

    fn switch_guard_off(&self) {
        self.home.call(&self.home.owner, "input_boolean/turn_off", GUARD);
    }

    fn switch_guard_on(&self, by: &Account) {
        self.switch_guard_off();
        self.home.call(by, "input_boolean/turn_on", GUARD);
    }

    pub(crate) fn switch_light(&self, server: &Server, on: bool) -> Reply {
        server.agent(&self.bot).propose(LIGHT_SET, json!({ "room": "bedroom", "on": on }))
    }

    /// As Home Assistant tells its owner.
    pub(crate) fn light(&self) -> Value {
        self.home.entity(BED_LIGHT)["state"].clone()
    }

    /// As the gateway tells the agent.
    #[track_caller]
    pub(crate) fn light_as_read(&self, server: &Server) -> Value {
        let read = server.agent(&self.bot).propose(STATE_GET, json!({ "room": "bedroom" }));
        read.assert_state("executed")["observed"]["devices"][0]["state"].clone()
    }

    fn shutter(&self) -> (Value, u64) {
        let shutter = self.home.entity(SHUTTER);
        (shutter["state"].clone(), shutter["attributes"]["current_position"].as_u64().unwrap())
    }

    fn assert_stop_works(&self, server: &Server, fields: Value) {
        let hall = json!({ "room": "hall" });
        server.agent(&self.bot).propose_with(COVER_STOP, hall, fields).assert_state("executed");
    }
}

#[test]
fn a_light_is_set_and_read_back_by_an_account_that_is_no_administrator() {
    let house = House::new();
    let user =
        house.home.command(&house.home.gateway.token, json!({ "type": "auth/current_user" }));
    assert_eq!(user["is_admin"], false);
    house.project.run(&["check", "--online"]).ok().prints("guard `house`");
    let (owner, server) = (house.project.person("owner", &[]), house.project.serve());
    let (bot, owner) = (server.agent(&house.bot), server.person(&owner));

    for (percent, stored) in [(30, 76), (70, 178), (1, 3), (100, 255)] {
        let params = json!({ "room": "bedroom", "on": true, "brightness": percent });
        let done = bot.propose(LIGHT_SET, params).assert_state("executed");
        assert_eq!(done["observed"]["brightness"], percent);
        assert_eq!(house.home.entity(BED_LIGHT)["attributes"]["brightness"], stored);
    }
    let dimmed = json!({ "room": "bedroom", "on": true, "brightness": 20 });
    owner.take_back(&bot.propose(LIGHT_SET, dimmed));
    assert_eq!(house.home.entity(BED_LIGHT)["attributes"]["brightness"], 255);
    assert_eq!(house.light_as_read(&server), "on");
    house.switch_light(&server, false).assert_state("executed");
    owner.take_back(&house.switch_light(&server, true));
    assert_eq!(house.light(), "off");

    // Home Assistant would answer this call with 200.
    let gone = bot.propose(LIGHT_SET, json!({ "room": "attic", "on": true }));
    gone.assert_state("denied").assert_code("device-not-found");
}

#[test]
fn a_cover_is_moved_and_then_stopped_in_mid_travel() {
    let house = House::new();
    let (owner, server) = (house.project.person("owner", &[]), house.project.serve());
    let bot = server.agent(&house.bot);
    let to = |position: u8| json!({ "room": "hall", "position": position });

    // It rests on multiples of 10.
    let moved = bot.propose(COVER_SET, to(23)).assert_state("executed");
    assert_eq!((&moved["observed"]["position"], house.shutter().1), (&json!(20), 20));

    let opening = bot.submit(COVER_SET, to(100)).id();
    eventually("the shutter moves", || house.shutter().1 > 20);
    let stopped = bot.propose(COVER_STOP, json!({ "room": "hall" })).assert_state("executed");
    let position = stopped["observed"]["position"].as_u64().unwrap();
    assert!((30..100).contains(&position), "{}", stopped.text);

    // The move was sent, and did not get where it was meant to.
    let ended = eventually_some("the move has an outcome", || {
        Some(bot.show(&opening)).filter(|reply| reply["state"] != "running")
    });
    ended.assert_state("unconfirmed").assert_code("superseded");
    assert_eq!(house.shutter(), (json!("open"), position));

    let garage =
        |position: u8| bot.propose(COVER_SET, json!({ "room": "garage", "position": position }));
    garage(50).assert_state("denied").assert_code("no-such-position");
    let opened = garage(100).assert_state("executed");
    assert_eq!(house.home.entity("cover.garage_door")["state"], "open");
    server.person(&owner).take_back(&opened);
    assert_eq!(house.home.entity("cover.garage_door")["state"], "closed");
}

#[test]
fn a_cover_that_reports_no_motion_has_neither_arrived_nor_stopped_while_its_position_changes() {
    let house = House::new();
    let server = house.project.serve();
    let bot = server.agent(&house.bot);
    let position = || house.home.entity("cover.deaf")["attributes"]["current_position"].as_f64();
    let id = bot.submit(COVER_SET, json!({ "room": "loft", "position": 20 })).id();
    eventually("the cover has passed its goal", || position() > Some(25.0));
    let stop = bot.propose(COVER_STOP, json!({ "room": "loft" })).assert_state("executed");
    assert_eq!(stop["observed"]["position"], 100);
    bot.await_state(&id, "unconfirmed");
}

#[test]
fn a_state_that_home_assistant_only_assumes_is_accepted_and_is_read_as_assumed() {
    let house = House::new();
    let server = house.project.serve();
    let bot = server.agent(&house.bot);
    for (action, params) in [
        (LIGHT_SET, json!({ "room": "shed", "on": true })),
        (COVER_SET, json!({ "room": "shed", "position": 40 })),
        (COVER_STOP, json!({ "room": "shed" })),
    ] {
        bot.propose(action, params).assert_state("accepted");
    }
    let read = bot.propose(STATE_GET, json!({ "room": "shed" })).assert_state("executed");
    let [cover, light] = [0, 1].map(|index| &read["observed"]["devices"][index]);
    assert_eq!((&cover["position"], &cover["assumed"]), (&json!(40), &json!(true)));
    assert_eq!((&light["state"], &light["assumed"]), (&json!("on"), &json!(true)));
}

#[test]
fn a_groups_members_are_read_judged_and_protected() {
    let house = House::new();
    let switch = |room: &str, on: bool| {
        let params = json!({ "room": room, "on": on });
        house.project.serve().agent(&house.bot).propose(LIGHT_SET, params)
    };
    switch("porch", true).assert_state("denied").assert_code("device-unavailable");
    assert_eq!(house.light(), "off");
    let done = switch("landing", true).assert_state("executed");
    assert_eq!(done["observed"]["light.bed_light.state"], "on");

    let protected = format!("[connections.home]\nprotected = [\"{BED_LIGHT}\"]");
    house.project.edit_config("[connections.home]", &protected);
    switch("landing", false).assert_state("denied").assert_code("protected-target");
    house.project.policy(&format!(
        r#"@id("asleep") forbid (principal, action, resource == Target::"home/{BED_LIGHT}");"#
    ));
    switch("landing", false).assert_state("denied").assert_code("forbidden");
    assert_eq!(house.light(), "on");
}

#[test]
fn a_light_that_is_dimmed_by_hand_before_the_approval_has_drifted() {
    let house = House::new();
    house.project.policy(
        r#"@id("ask") @escalate("Ask") forbid (principal, action == Action::"home.light.set", resource);"#,
    );
    let dim_by_hand = |percent: u8| {
        let data = json!({ "entity_id": BED_LIGHT, "brightness_pct": percent });
        house
            .home
            .api(&house.home.owner)
            .post("/api/services/light/turn_on", data)
            .assert_status(200);
    };
    let owner = house.project.person("owner", &[]);
    let server = house.project.serve();
    dim_by_hand(90);
    let params = json!({ "room": "bedroom", "on": true, "brightness": 30 });
    let id = server.agent(&house.bot).propose(LIGHT_SET, params).assert_state("pending").id();
    dim_by_hand(20);
    let shown = json!({ "intent_hash": server.person(&owner).show(&id)["intent_hash"] });
    server.person(&owner).post(&format!("/v1/proposals/{id}/approve"), shown);
    server.agent(&house.bot).await_state(&id, "denied").assert_code("drift");
    assert_eq!(house.home.entity(BED_LIGHT)["attributes"]["brightness"], 51);
}

#[test]
fn a_device_that_comes_on_by_itself_after_a_person_switched_it_off_is_not_their_on() {
    const PLUG: &str = "switch.plug";
    const SPRINGS_BACK: &str = "input_boolean.relay_springs_back";
    let house = House::new();
    let (home, owner) = (&house.home, &house.home.owner);
    house.project.edit_config(GUARD, PLUG);
    let server = house.project.serve();
    // The logbook is written a moment after the state.
    let once_logged = |on: bool| {
        eventually_some("the logbook has it", || {
            Some(house.switch_light(&server, on))
                .filter(|reply| !reply.text.contains("logbook does not"))
        })
    };

    home.call(owner, "switch/turn_on", PLUG);
    eventually("the plug is on", || home.entity(PLUG)["state"] == "on");
    once_logged(true).assert_state("executed");

    let before = home.entity(PLUG)["last_changed"].take();
    home.call(owner, "input_boolean/turn_on", SPRINGS_BACK);
    home.call(owner, "switch/turn_off", PLUG);
    let plug = eventually_some("the plug is on again", || {
        Some(home.entity(PLUG))
            .filter(|plug| plug["state"] == "on" && plug["last_changed"] != before)
    });
    let context = &plug["context"];
    assert_eq!((&context["user_id"], &context["parent_id"]), (&json!(owner.id), &Value::Null));
    once_logged(false).assert_state("denied").assert_code("guard-not-set-by-person");
    assert_eq!(house.light(), "on");
}

#[test]
fn a_404_from_a_wrong_url_is_not_taken_for_a_missing_entity() {
    let house = House::new();
    house.project.edit_config(&house.home.url, &format!("{}/api", house.home.url));
    house.project.run(&["check", "--online"]).exits(1).prints("other than Home Assistant's API");
    let server = house.project.serve();
    let read = server.agent(&house.bot).propose(STATE_GET, json!({ "room": "bedroom" }));
    read.assert_state("failed").assert_code("unexpected-reply");
}

#[test]
fn a_guard_that_is_switched_off_between_approval_and_write_refuses() {
    let house = House::new();
    house.project.policy(
        r#"@id("ask") @escalate("Ask") forbid (principal, action == Action::"home.light.set", resource);"#,
    );
    let owner = house.project.person("owner", &[]);
    // With no executor running, the approval stands for a while before anything is written.
    let gate = house.project.serve_with(&["--role", "gate"]);
    let mut executor = house.project.serve_with(&["--role", "executor"]);
    let id = house.switch_light(&gate, true).assert_state("pending").id();
    executor.stop();
    let shown = json!({ "intent_hash": gate.person(&owner).show(&id)["intent_hash"] });
    gate.person(&owner)
        .post(&format!("/v1/proposals/{id}/approve"), shown)
        .assert_state("approved");

    house.switch_guard_off();
    let _executor = house.project.serve_with(&["--role", "executor"]);
    gate.agent(&house.bot).await_state(&id, "denied").assert_code("guard-off");
    assert_eq!(house.light_as_read(&gate), "off");
}

#[test]
fn a_guard_counts_as_off_until_a_listed_person_switches_it_on() {
    let house = House::new();
    let (home, server) = (&house.home, house.project.serve());
    let scene = json!({ "entities": { GUARD: "on" } });
    for (account, service, data) in [
        (&home.gateway, "input_boolean/turn_on", json!({ "entity_id": GUARD })),
        (&home.gateway, "input_boolean/turn_on", json!({ "entity_id": "all" })),
        (&home.gateway, "scene/apply", scene),
        (&home.owner, "automation/trigger", json!({ "entity_id": "automation.lift" })),
    ] {
        house.switch_guard_off();
        home.api(account).post(&format!("/api/services/{service}"), data).assert_status(200);
        eventually("the guard is on", || home.entity(GUARD)["state"] == "on");
        let refused = house.switch_light(&server, true).assert_state("denied");
        assert_eq!(refused["code"], "guard-not-set-by-person", "{service}");
    }
    assert_eq!(house.light_as_read(&server), "off");

    house.switch_guard_on(&home.owner);
    house.switch_light(&server, true).assert_state("executed");
    assert_eq!(house.light(), "on");
}

#[test]
fn a_guard_that_lists_the_gateways_own_account_fails_the_check() {
    let house = House::new();
    let sound = house.project.run(&["check", "--online"]).ok().stdout;
    assert!(!sound.contains("account") && !sound.contains("websocket"), "{sound}");
    house.project.edit_config("people = [", &format!("people = [\"{}\", ", house.home.gateway.id));
    house.project.run(&["check", "--online"]).exits(1).prints("the gateway's own account");
}

#[test]
fn a_guard_that_home_assistant_does_not_have_fails_the_check_and_refuses_writes() {
    let house = House::new();
    house.project.edit_config(GUARD, "input_boolean.agent_may_atc");
    house.project.run(&["check", "--online"]).exits(1).prints("does not exist");
    let server = house.project.serve();
    house.switch_light(&server, true).assert_state("denied").assert_code("guard-missing");
    assert_eq!(house.light(), "off");
}

#[test]
fn the_fifth_change_in_two_minutes_is_denied_while_stop_still_works() {
    let house = House::new();
    house.project.config(
        "[[limits]]\nname = \"no-flapping\"\nactions = [\"home.*\"]\nper = \"target\"\nmax = 4\nwindow = \"2m\"",
    );
    let server = house.project.serve();
    for on in [true, false, true, false] {
        house.switch_light(&server, on).assert_state("executed");
    }
    let fifth = house.switch_light(&server, true).assert_state("denied");
    assert!(fifth["message"].as_str().unwrap().contains("no-flapping"), "{}", fifth.text);
    assert_eq!(house.light(), "off");
    (0..5).for_each(|_| house.assert_stop_works(&server, json!({})));
}

#[test]
fn the_fourth_room_in_a_turn_is_denied_while_stop_still_works() {
    let house = House::new();
    house.project.config(
        "[[limits]]\nname = \"three-rooms\"\nactions = [\"home.*\"]\nper = \"turn\"\n\
         distinct = \"room\"\nmax = 3\nwindow = \"10m\"",
    );
    house.home.call(&house.home.owner, "light/turn_on", "light.ceiling_lights");
    let server = house.project.serve();
    let switch_off = |room: &str, turn: &str| {
        let params = json!({ "room": room, "on": false });
        server.agent(&house.bot).propose_with(LIGHT_SET, params, json!({ "turn": turn }))
    };
    for room in ["bedroom", "kitchen", "office", "kitchen"] {
        switch_off(room, "1").assert_state("executed");
    }
    let fourth = switch_off("hall", "1").assert_state("denied");
    assert!(fourth["message"].as_str().unwrap().contains("three-rooms"), "{}", fourth.text);
    assert_eq!(house.home.entity("light.ceiling_lights")["state"], "on");
    house.assert_stop_works(&server, json!({ "turn": "1" }));
    switch_off("hall", "2").assert_state("executed");
}

#[test]
fn the_guide_leads_from_nothing_to_a_gated_light() {
    const GUIDE: &str = include_str!("../../docs/guides/home-assistant.md");
    let (house, project) = (House::new(), Project::new());
    let (toml, scripts) = (code_blocks(GUIDE, "toml"), code_blocks(GUIDE, "sh"));
    let [_, set_up, switch, pin_covers] = scripts[..] else { panic!("the guide has changed") };
    let follow = |script: &str| {
        let binary = Path::new(env!("CARGO_BIN_EXE_writgate"));
        let mut shell = Command::new("/bin/sh");
        shell.env_clear().env("PATH", binary.parent().unwrap()).current_dir(project.path(""));
        Run::of(shell.args(["-ec", script]))
    };

    let id = house.home.entity(GUARD)["context"]["user_id"].as_str().unwrap().to_owned();
    project.credential("home_token", &house.home.gateway.token).config(toml[0]);
    project
        .edit_config("https://home.example.com", &house.home.url)
        .edit_config("YOUR-USER-ID", &id);
    project.write("policies/house.cedar", code_blocks(GUIDE, "cedar")[0]);
    follow(set_up.strip_suffix("writgate serve\n").unwrap()).ok();
    let server = project.serve();
    let switch = format!("export WRITGATE_URL={}\n{switch}", server.agents_url());
    follow(&switch).ok().prints("executed");
    assert_eq!(house.home.entity(BED_LIGHT)["attributes"]["brightness"], 76);
    house.switch_guard_off();
    follow(&switch).exits(3).prints("guard-off");

    project.config(toml[1]);
    follow(pin_covers).ok();
    project.run(&["check"]).ok().prints("halt");
}
