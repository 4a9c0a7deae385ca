use std::{sync::atomic::AtomicI64, time::Duration};

use futures_util::future::join_all;
use serde_json::json;
use writgate_core::{
    audit::Head,
    grant::GrantError,
    keys::Role,
    limits::{Charge, Quota},
    proposal::{Kind, Proposal, Stage, State, samples::*},
    value::Fields,
};

use super::*;
use crate::sql::Cell;

mod limits;
mod operating;
mod order;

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

    async fn edit_packed(
        &self,
        (table, key): (&'static str, &'static str),
        edit: fn(String) -> String,
    ) {
        let edited = self.store.write(Turn::ROUTINE, move |tx| {
            for row in
                tx.rows(&format!("SELECT {key}, packed FROM {table}"), &[], |row| Ok(row.rest()))?
            {
                let [id, Cell::Bytes(packed)] = &row[..] else { panic!("{row:?}") };
                let packed = packing::pack(&edit(packing::unpack(packed)))?;
                let sql = format!("UPDATE {table} SET packed = ?2 WHERE {key} = ?1");
                tx.execute(&sql, &[id.clone(), packed.into()])?;
            }
            Ok(())
        });
        edited.await.unwrap();
    }

    async fn save(&self, mut proposal: Proposal) -> Proposal {
        let saved = self.store.write(Turn::ROUTINE, |tx| {
            tx.record_grant(proposal.grant_id(), &[])?;
            tx.save(&mut proposal).map(|()| proposal)
        });
        saved.await.unwrap()
    }

    async fn finish(&self, mut proposal: Proposal) -> Proposal {
        run(&mut proposal, Some(Stage::Executed { observed: Fields::new() }));
        self.save(proposal).await
    }

    async fn runnable(&self) -> Vec<ProposalId> {
        self.store.read(|view| view.runnable()).await.unwrap().iter().map(|each| each.id).collect()
    }

    /// Charges the bucket for 60 s if there is room.
    async fn try_charge(&self, item: Option<&str>, amount: u64, max: u64) -> (Quota, ProposalId) {
        let (charge, id) =
            (Charge { bucket: "b".into(), item: item.map(Into::into), amount }, set(0, &[]).id());
        let room = self.store.write(Turn::ROUTINE, move |tx| {
            let room = tx.quota(&charge, max, Duration::from_secs(60))?;
            if room == Quota::Enough {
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
    let spent = store.write(Turn::ROUTINE, move |tx| {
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
async fn an_edited_row_is_reported_once_and_holds_nothing_up() {
    let fixture = Fixture::new();
    let (edited, next) =
        (fixture.save(set(6000, &["a"])).await.id(), fixture.save(set(1, &["a"])).await.id());
    fixture.edit_packed(("proposals", "id"), |text| text.replace(":6000", ":9000")).await;
    assert!(matches!(
        fixture.store.read(move |view| view.load(edited)).await,
        Err(StoreError::Untrusted { .. })
    ));
    for _ in 0..2 {
        assert!(
            fixture
                .store
                .write(Turn::ROUTINE, move |tx| tx.load_to_act(edited, Role::Executor))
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
        state: Some(State::Executed),
        agent: Some("bot".into()),
        search: Some("EVEN set".into()),
        ..Filter::of(Audience::Everything, 3)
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
    let failed = fixture.store.write(Turn::ROUTINE, move |tx| {
        tx.save(&mut proposal).and(Err::<(), _>(StoreError::Conflict))
    });
    assert!(failed.await.is_err());
    assert_eq!(fixture.runnable().await, []);
    assert_eq!(fixture.save(set(2, &["a"])).await.audit_id(), Some(2));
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
