use std::{sync::atomic::AtomicI64, time::Duration};

use futures_util::future::join_all;
use serde_json::json;
use writgate_core::{
    audit::Head,
    code::Code,
    grant::GrantError,
    limits::Charge,
    proposal::{Kind, Proposal, Stage, State, samples::*},
    time::Period,
    value::{Failure, Fields},
};

use super::*;

mod limits;
mod operating;

struct Fixture {
    store: Store,
    time: Arc<AtomicI64>,
    folder: tempfile::TempDir,
}

impl Fixture {
    fn new() -> Self {
        let (folder, time) = (tempfile::tempdir().unwrap(), Arc::new(AtomicI64::new(NOW.millis())));
        Self { store: Self::open(&folder, &time).unwrap(), time, folder }
    }

    fn open(folder: &tempfile::TempDir, time: &Arc<AtomicI64>) -> Result<Store> {
        let time = time.clone();
        let clock = Arc::new(move || Timestamp::from_millis(time.load(Ordering::Relaxed)));
        Store::sqlite(&folder.path().join("store.db"), Opening::Create, keys(), clock)
    }

    /// The same store, as another process would have it.
    fn reopen(&self) -> Result<Store> {
        Self::open(&self.folder, &self.time)
    }

    fn pass(&self, seconds: i64) {
        self.time.fetch_add(seconds * 1000, Ordering::Relaxed);
    }

    async fn edit(&self, sql: &'static str) {
        self.store.write(|tx| tx.execute(sql, &[])).await.unwrap();
    }

    async fn save(&self, mut proposal: Proposal) -> Proposal {
        let saved = self.store.write(|tx| {
            tx.record_grant(proposal.grant_id())?;
            tx.save(&mut proposal).map(|()| proposal)
        });
        saved.await.unwrap()
    }

    async fn finish(&self, mut proposal: Proposal) -> Proposal {
        proposal.start_run("node", NOW, NOW).unwrap();
        proposal.end(Role::Executor, Stage::Executed { observed: Fields::new() }, NOW).unwrap();
        self.save(proposal).await
    }

    async fn runnable(&self) -> Vec<ProposalId> {
        self.store.read(|view| view.runnable()).await.unwrap().iter().map(|each| each.id).collect()
    }

    async fn duplicate_of(&self, proposal: Proposal) -> Option<ProposalId> {
        self.store
            .write(move |tx| tx.find_duplicate([proposal.record().fingerprint; 2]))
            .await
            .unwrap()
            .map(|found| found.id())
    }

    /// Charges the bucket for 60 s if there is room.
    async fn try_charge(&self, item: Option<&str>, amount: u64, max: u64) -> (Room, ProposalId) {
        let (charge, id) =
            (Charge { bucket: "b".into(), item: item.map(Into::into), amount }, set(0, &[]).id());
        let room = self.store.write(move |tx| {
            let room = tx.room_for(&charge, max, Duration::from_secs(60))?;
            if room == Room::Enough {
                tx.charge(id, &charge, tx.now() + Duration::from_secs(60))?;
            }
            Ok(room)
        });
        (room.await.unwrap(), id)
    }
}

fn set(value: u32, targets: &[&str]) -> Proposal {
    approved(Kind::Repeatable, json!({"value": value}), targets)
}

async fn spend(store: Store, proposal: Proposal) -> Result<(), GrantError> {
    let spent = store.write(move |tx| {
        let grant =
            proposal.record().grant.as_ref().unwrap().verify(proposal.intent(), tx.keys()).unwrap();
        let now = tx.now();
        grant.spend(tx, now)
    });
    spent.await.unwrap().map(drop)
}

#[tokio::test]
async fn of_many_racing_spends_from_several_processes_exactly_one_wins() {
    let fixture = Fixture::new();
    let stores = [fixture.store.clone(), fixture.reopen().unwrap(), fixture.reopen().unwrap()];
    for _ in 0..10 {
        let proposal = fixture.save(set(1, &["a"])).await;
        let results = join_all(
            stores.iter().cycle().take(30).map(|store| spend(store.clone(), proposal.clone())),
        )
        .await;
        assert_eq!(results.iter().filter(|result| result.is_ok()).count(), 1);
        assert!(
            results.iter().all(|result| matches!(result, Ok(()) | Err(GrantError::Spent(NOW))))
        );
    }
}

#[tokio::test]
async fn the_grant_of_a_denied_proposal_cannot_be_spent() {
    let fixture = Fixture::new();
    let approved = fixture.save(set(1, &["a"])).await;
    let mut denied = approved.clone();
    denied.deny(Role::Gate, Failure::new(Code::Superseded, "x"), NOW).unwrap();
    fixture.save(denied).await;
    assert_eq!(spend(fixture.store.clone(), approved).await, Err(GrantError::Void));
}

#[tokio::test]
async fn a_save_of_an_outdated_proposal_changes_nothing() {
    let fixture = Fixture::new();
    let mut outdated = fixture.save(set(1, &["a"])).await;
    let id = fixture.finish(outdated.clone()).await.id();
    outdated.deny(Role::Gate, Failure::new(Code::Expired, "x"), NOW).unwrap();
    assert!(matches!(
        fixture.store.write(move |tx| tx.save(&mut outdated)).await,
        Err(StoreError::Conflict)
    ));
    let stored = fixture.store.read(move |view| view.load(id)).await.unwrap().unwrap();
    let events = fixture.store.read(move |view| view.timeline(&stored)).await.unwrap();
    let events: Vec<_> = events.iter().map(|record| record.link.event.as_str()).collect();
    assert_eq!(events, ["proposed", "granted", "spent", "executed"]);
}

#[tokio::test]
async fn runs_on_one_target_take_turns_in_order_and_a_halt_never_waits() {
    let fixture = Fixture::new();
    let (first, both, last, apart) =
        (set(1, &["a"]), set(2, &["a", "b"]), set(3, &["b"]), set(4, &["c"]));
    let (last, both) = (fixture.save(last).await, fixture.save(both).await);
    let (first, apart) = (fixture.save(first).await, fixture.save(apart).await);
    let halt = fixture.save(approved(Kind::Halt, json!({}), &["a"])).await;
    assert_eq!(fixture.runnable().await, [halt.id(), first.id(), apart.id()]);
    for (done, next) in [(first, both.id()), (both, last.id())] {
        fixture.finish(done).await;
        assert_eq!(fixture.runnable().await, [halt.id(), next, apart.id()]);
    }
}

#[tokio::test]
async fn on_off_on_is_three_proposals_and_on_on_is_one() {
    let fixture = Fixture::new();
    let on = fixture.save(set(1, &["lamp"])).await;
    fixture.save(set(7, &["other"])).await;
    assert_eq!(fixture.duplicate_of(set(1, &["lamp"])).await, Some(on.id()));
    let off = fixture.save(set(0, &["lamp"])).await;
    assert_eq!(fixture.duplicate_of(set(1, &["lamp"])).await, None);
    fixture.finish(off).await;
    assert_eq!(fixture.duplicate_of(set(0, &["lamp"])).await, None);
}

#[tokio::test]
async fn a_refund_is_a_duplicate_until_ten_minutes_after_it_was_sent_whatever_came_between() {
    let fixture = Fixture::new();
    let refund = |amount| {
        approved(
            Kind::Once { remembered_for: Period::seconds(600) },
            json!({"amount": amount}),
            &["ch"],
        )
    };
    let first = fixture.save(refund(20)).await;
    fixture.save(refund(30)).await;
    let first = fixture.finish(first).await;
    fixture.pass(599);
    assert_eq!(fixture.duplicate_of(refund(20)).await, Some(first.id()));
    fixture.pass(1);
    assert_eq!(fixture.duplicate_of(refund(20)).await, None);
}

#[tokio::test]
async fn a_limit_has_room_again_when_enough_has_expired_or_is_given_back() {
    let fixture = Fixture::new();
    let in_seconds = |seconds| Room::Later(NOW + Duration::from_secs(seconds));
    assert_eq!(fixture.try_charge(None, 501, 500).await.0, Room::Never);
    assert_eq!(fixture.try_charge(None, 200, 500).await.0, Room::Enough);
    fixture.pass(10);
    let (_, second) = fixture.try_charge(None, 300, 500).await;
    assert_eq!(fixture.try_charge(None, 1, 500).await.0, in_seconds(60));
    assert_eq!(fixture.try_charge(None, 201, 500).await.0, in_seconds(70));
    fixture.pass(50);
    assert_eq!(fixture.try_charge(None, 200, 500).await.0, Room::Enough);
    fixture.store.write(move |tx| tx.give_back(second)).await.unwrap();
    assert_eq!(fixture.try_charge(None, 301, 500).await.0, in_seconds(120));
    assert_eq!(fixture.try_charge(None, 300, 500).await.0, Room::Enough);

    fixture.pass(60);
    fixture.store.erase_charges(fixture.store.now()).await.unwrap();
    let left = "SELECT 1 FROM limit_charges UNION SELECT 1 FROM limit_totals";
    let left = fixture.store.read(move |view| view.exists(left, &[]));
    assert!(!left.await.unwrap());
}

#[tokio::test]
async fn a_distinct_limit_counts_each_value_once_until_its_last_use_expires() {
    let fixture = Fixture::new();
    for (wait, room, expected) in [
        (0, "hall", Room::Enough),
        (10, "den", Room::Enough),
        (10, "hall", Room::Enough),
        (0, "loft", Room::Later(NOW + Duration::from_secs(70))),
        (45, "loft", Room::Later(NOW + Duration::from_secs(70))),
        (5, "loft", Room::Enough),
    ] {
        fixture.pass(wait);
        assert_eq!(fixture.try_charge(Some(room), 1, 2).await.0, expected, "{room}");
    }
}

#[tokio::test]
async fn an_edited_row_is_reported_once_and_holds_nothing_up() {
    let fixture = Fixture::new();
    let (edited, next) =
        (fixture.save(set(6000, &["a"])).await.id(), fixture.save(set(1, &["a"])).await.id());
    fixture
        .edit("UPDATE proposals SET intent = replace(intent, '\"value\":6000', '\"value\":9000')")
        .await;
    assert!(matches!(
        fixture.store.read(move |view| view.load(edited)).await,
        Err(StoreError::Untrusted { .. })
    ));
    for _ in 0..2 {
        assert!(
            fixture
                .store
                .write(move |tx| tx.load_to_act(edited, Role::Executor))
                .await
                .unwrap()
                .is_none()
        );
    }
    assert_eq!(fixture.runnable().await, [next]);
    let mut reports = 0;
    let count = |record: AuditRecord| {
        reports += usize::from(record.link.event.as_str() == "tampered");
        Result::<()>::Ok(())
    };
    assert!(matches!(
        fixture.store.walk_audit(Head::of_empty_log(), count).await.unwrap(),
        Verdict::Whole(_)
    ));
    assert_eq!(reports, 1);
}

#[tokio::test]
async fn pages_hold_each_matching_proposal_once() {
    let fixture = Fixture::new();
    let mut executed = Vec::new();
    for number in 0..23 {
        let proposal =
            fixture.save(set(number, &[if number % 2 == 0 { "Even" } else { "odd" }])).await;
        if number % 2 == 0 && number % 3 != 0 {
            executed.insert(0, fixture.finish(proposal).await.id());
        }
    }
    let mut filter = Filter {
        audience: Audience::Everything,
        state: Some(State::Executed),
        agent: Some("bot".into()),
        action: None,
        search: Some("EVEN set".into()),
        oldest_first: false,
        after: None,
        limit: 3,
    };
    let mut found = Vec::new();
    loop {
        let asked = filter.clone();
        let page = fixture.store.scan(move |view| view.list(&asked)).await.unwrap();
        found.extend(page.proposals.iter().map(Proposal::id));
        filter.after = page.next;
        if page.next.is_none() {
            break;
        }
    }
    assert_eq!(found, executed);
}

#[tokio::test]
async fn a_job_that_fails_half_way_leaves_nothing_behind() {
    let fixture = Fixture::new();
    let mut proposal = set(1, &["a"]);
    let failed = fixture
        .store
        .write(move |tx| tx.save(&mut proposal).and(Err::<(), _>(StoreError::Conflict)));
    assert!(failed.await.is_err());
    assert_eq!(fixture.runnable().await, []);
    assert_eq!(fixture.save(set(2, &["a"])).await.timeline(), [1, 2]);
}

#[test]
fn a_newer_or_foreign_database_is_refused_untouched() {
    for (setup, expected) in [
        (
            "PRAGMA application_id = 1465010516; PRAGMA user_version = 99; CREATE TABLE t (x)",
            "schema version 99",
        ),
        ("CREATE TABLE customers (name)", "not a Writgate store"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("store.db");
        rusqlite::Connection::open(&path).unwrap().execute_batch(setup).unwrap();
        let before = std::fs::read(&path).unwrap();
        let error = Store::sqlite(&path, Opening::Create, keys(), system_clock())
            .err()
            .unwrap()
            .to_string();
        assert!(error.contains(expected), "{error}");
        assert_eq!(std::fs::read(&path).unwrap(), before);
    }
}
