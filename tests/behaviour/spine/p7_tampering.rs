//! P7: write access to the store alone causes no write, and no false answer.

use super::rig::*;

/// A gate with one pending proposal for each key, and no executor.
fn with_pending<const N: usize>(keys: [&str; N]) -> (Rig, [String; N]) {
    let rig = Rig::gate(|project, target| project.with_kv(target).escalate_all().done());
    let mut executor = rig.executor();
    let ids = at_once(keys, |key| rig.pending(KV, kv(key, "harmless")));
    executor.stop();
    (rig, ids.try_into().unwrap())
}

fn replace(column: &str, old: &str, new: &str) -> String {
    format!("{column} = replace({column}, '{old}', '{new}')")
}

fn copy(columns: &[&str], from: &str) -> String {
    let copy = |column| format!("{column} = (SELECT {column} FROM proposals WHERE id = '{from}')");
    columns.iter().map(copy).collect::<Vec<_>>().join(", ")
}

fn grant_of(rig: &Rig, id: &str) -> String {
    let docket = rig.project.sql_value(&format!("SELECT docket FROM proposals WHERE id = '{id}'"));
    serde_json::from_str::<Value>(&docket).unwrap()["grant"].as_str().unwrap().into()
}

#[test]
fn an_edited_row_or_a_forged_grant_is_reported_and_neither_shown_nor_run() {
    let keys = [
        "honest",
        "plan",
        "forged",
        "truncated",
        "prolonged",
        "moved",
        "unsigned",
        "row",
        "revision",
        "status",
        "unvoted",
    ];
    let (rig, [honest, ids @ ..]) = with_pending(keys);
    // The last two stay pending.
    ids[..8].iter().chain([&honest]).for_each(|id| drop(rig.vote(id).assert_state("approved")));
    rig.project.unpack_proposals();
    let [forged, truncated, prolonged, moved] = [1, 2, 3, 4].map(|n| grant_of(&rig, &ids[n]));
    let flipped = if forged.ends_with('0') { '1' } else { '0' };
    let edits = [
        replace("intent", "harmless", "harmful"),
        replace("docket", &forged, &format!("{}{flipped}", &forged[..forged.len() - 1])),
        replace("docket", &truncated, &truncated[..truncated.len() - 8]),
        replace("docket", &prolonged, &prolonged.replace(" write 1", " write 2")),
        replace("docket", &moved, &grant_of(&rig, &honest)),
        "docket_signature = ''".into(),
        copy(&["intent", "docket", "docket_signature", "status", "status_signature"], &honest),
        "revision = revision + 1".into(),
        replace("status", "pending", "approved"),
        copy(&["status", "status_signature"], &honest),
    ];
    for (id, edit) in ids.iter().zip(edits) {
        rig.project.sql(&format!(
            "UPDATE proposals SET {edit} WHERE id = '{id}';
             UPDATE agenda SET queue = 'approved' WHERE proposal_id = '{id}'"
        ));
    }

    let _executor = rig.executor();
    for id in &ids {
        rig.await_entry(id, "tampered");
        rig.bot.show(id).is("503 store-tampered");
        rig.owner.show(id).is("503 store-tampered");
    }
    rig.bot.await_state(&honest, "executed");
    assert_eq!(rig.written(), ["/kv/honest"]);
    assert_eq!(rig.owner.get("/v1/proposals")["tampered"].as_array().unwrap().len(), ids.len());
}

#[test]
fn the_columns_that_are_not_signed_are_not_believed() {
    let (rig, [id]) = with_pending(["a"]);
    rig.project.sql(&format!(
        "UPDATE proposals SET state = 'executed'; UPDATE agenda SET queue = 'approved';
         INSERT INTO grants (id) VALUES ('{id}/1')"
    ));
    let _executor = rig.executor();
    eventually("it is filed again", || {
        rig.project.sql_value("SELECT queue FROM agenda") == "pending"
    });
    rig.bot.show(&id).assert_state("pending");
    assert_eq!(rig.target.writes(), []);
}

#[test]
fn a_spent_grant_that_is_replayed_is_refused_with_the_time_of_its_spend() {
    for is_saved_after_vote in [true, false] {
        let (rig, [id]) = with_pending(["a"]);
        let save = "CREATE TABLE old_proposals AS SELECT * FROM proposals;
                    CREATE TABLE old_agenda AS SELECT * FROM agenda";
        if is_saved_after_vote {
            rig.vote(&id).assert_state("approved");
        }
        rig.project.sql(save);
        let _executor = rig.executor();
        rig.owner.approve(&id).assert_state("executed");

        rig.project.sql(
            "BEGIN; DELETE FROM proposals; INSERT INTO proposals SELECT * FROM old_proposals;
             DELETE FROM agenda; INSERT INTO agenda SELECT * FROM old_agenda; COMMIT",
        );
        // A person who is asked the same again, and agrees again, makes no second grant.
        rig.vote(&id).assert_status(200);
        let refusal = rig.await_entry(&id, "grant-refused");
        assert_eq!(refusal["code"], "grant-spent");
        assert!(refusal["detail"]["message"].as_str().unwrap().contains("already spent at 20"));
        rig.bot.await_state(&id, "executed");
        assert_eq!(rig.written(), ["/kv/a"]);
    }
}

#[test]
fn an_expired_grant_is_not_spent_whatever_the_agenda_says() {
    let (mut rig, [expired, fresh]) = with_pending(["expired", "fresh"]);
    rig.vote(&fresh).assert_state("approved");
    rig.project.set("timing", "approved_grant", "1ms");
    rig.reload();
    rig.vote(&expired).assert_state("approved");
    rig.server.kill();
    rig.project.sql("UPDATE agenda SET queue = 'approved', due = due + 86400000");

    // One look at the agenda takes both on.
    let _executor = rig.executor();
    rig.await_entry(&fresh, "executed");
    assert!(!rig.events(&expired).contains(&"spent".into()));
    assert_eq!(rig.written(), ["/kv/fresh"]);
}

#[test]
fn facts_and_outcomes_that_were_edited_are_not_acted_on_or_shown() {
    let mut rig = Rig::gate(|project, target| project.with_refunds(target).done());
    let id = rig.bot.submit(REFUND, refund(2000)).id();
    rig.server.stop();
    let _executor = rig.executor();
    eventually("it has facts", || rig.project.sql_value("SELECT queue FROM agenda") == "inspected");
    rig.project.unpack_proposals();
    rig.project.sql(&format!("UPDATE proposals SET {}", replace("status", "100000", "999999")));
    rig.serve_again(&["--role", "gate"]);
    rig.await_entry(&id, "tampered");

    let executed = rig.bot.propose(REFUND, refund_of(1, 3000)).is(EXECUTED).id();
    rig.project.unpack_proposals();
    let edit = replace("status", "\"amount\":3000", "\"amount\":30");
    rig.project.sql(&format!("UPDATE proposals SET {edit}"));
    rig.bot.show(&executed).is("503 store-tampered");
    assert_eq!(rig.target.refunds(), [3000]);
}
