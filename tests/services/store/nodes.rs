//! What nodes do to each other, seen below the roles, whose own looks would hide a lost wake-up.

use std::{sync::mpsc, time::Duration};

use futures_util::future::join_all;
use tokio::{sync::oneshot, time::timeout};
use writgate_core::{
    keys::Role,
    proposal::{Kind, samples},
};
use writgate_store::{
    Lock, Opening, PostgresLogin, Step, Storage, Store, StoreError, Turn, Wanted,
};

use crate::{
    harness::{PATIENCE, eventually, json},
    start::{PASSWORD, Postgres},
};

pub(super) fn two_nodes(
    postgres: &Postgres,
    timeout: Duration,
) -> (tempfile::NamedTempFile, [Store; 2]) {
    let password = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&password, PASSWORD).unwrap();
    let url = postgres.url().replace("//", "//admin@") + "?sslmode=disable";
    let login = PostgresLogin {
        url: url.parse().unwrap(),
        password_file: Some(password.path().into()),
        ca_file: None,
        timeout,
    };
    (
        password,
        [(); 2].map(|()| Store::postgres(login.clone(), Opening::Create, samples::keys()).unwrap()),
    )
}

async fn approve(store: &Store, kind: Kind, target: &str) {
    let mut proposal = samples::approved(kind, json!({}), &[target]);
    store.write(Turn::ROUTINE, move |tx| tx.save(&mut proposal)).await.unwrap();
}

#[test]
fn postgresql_keeps_the_contract() {
    let postgres = Postgres::start();
    super::contract::hold(|test| {
        let (_password, [mut store, _]) = two_nodes(&postgres, PATIENCE);
        test(&mut store);
        drop(store);
        postgres.sql("DROP SCHEMA writgate CASCADE");
    });
}

#[tokio::test]
async fn a_node_is_woken_by_another_also_after_a_crash_of_the_database() {
    let mut postgres = Postgres::start();
    let (_password, [gate, executor]) = two_nodes(&postgres, PATIENCE);
    for _ in 0..2 {
        for _ in 0..20 {
            approve(&gate, Kind::Repeatable, "a\0").await;
            timeout(PATIENCE, executor.wakers().work_for(Role::Executor)).await.unwrap();
        }
        postgres.crash_and_restart();
    }
}

#[tokio::test]
async fn a_claim_passes_over_locked_rows_and_those_of_others_but_never_over_a_halt() {
    let postgres = Postgres::start();
    let (_password, [one, other]) = two_nodes(&postgres, PATIENCE);
    for (kind, target) in [(Kind::Halt, "a"), (Kind::Repeatable, "b"), (Kind::Repeatable, "c")] {
        approve(&one, kind, target).await;
    }
    let all = one.read(|view| view.runnable()).await.unwrap();
    let all = Vec::from_iter(all.iter().map(|item| item.id));
    let wanted = Vec::from_iter(all.iter().map(|&id| Wanted { id, is_own: false }));
    let claim = async |node| other.claim(node, wanted.clone(), |_, ids| Ok(ids)).await.unwrap();

    // A writer has the last one's row, and keeps it until the claim has returned.
    let (id, (locked, is_locked), (go_on, may_go_on)) =
        (all[2], tokio::sync::oneshot::channel(), mpsc::channel());
    let writer = one.write(Turn::ROUTINE, move |tx| {
        let proposal = tx.load(id)?.unwrap();
        tx.refile(&proposal)?;
        tx.is_current(&proposal)?;
        locked.send(()).unwrap();
        may_go_on.recv().unwrap();
        Ok(())
    });
    let claimer = async {
        is_locked.await.unwrap();
        let claimed = claim("first").await;
        go_on.send(()).unwrap();
        claimed
    };
    let (written, claimed) = tokio::join!(writer, claimer);
    written.unwrap();
    assert_eq!(claimed, all[..2]);

    let hold_for = |millis| {
        postgres.sql(&format!("UPDATE writgate.agenda SET claimed_until = claimed_until + {millis} WHERE claimed_by = 'first'"))
    };
    hold_for(3_600_000);
    assert_eq!(claim("second").await, [all[0], all[2]]);
    hold_for(-7_200_000);
    assert_eq!(claim("second").await, all);
}

#[tokio::test]
async fn a_node_that_freezes_while_it_writes_loses_its_locks_and_commits_nothing() {
    let postgres = Postgres::start();
    let (_password, [frozen, other]) = two_nodes(&postgres, Duration::from_secs(8));
    let ((began, has_begun), (thaw, thawed)) = (tokio::sync::oneshot::channel(), mpsc::channel());
    let freezing = frozen.write(Turn::ROUTINE, move |tx| {
        tx.save(&mut samples::approved(Kind::Repeatable, json!({}), &["lost"]))?;
        began.send(()).unwrap();
        thawed.recv().unwrap();
        Ok(())
    });
    let passing = async {
        has_begun.await.unwrap();
        // It is the same agent's, so it waits until the database has ended the other's transaction.
        let mut kept = samples::approved(Kind::Repeatable, json!({}), &["kept"]);
        let turn = Turn::to_take(&[Step::Admit], &kept);
        other.write(turn, move |tx| tx.save(&mut kept)).await.unwrap();
        thaw.send(()).unwrap();
    };
    let (froze, ()) = tokio::join!(freezing, passing);
    assert!(matches!(froze, Err(StoreError::Unavailable(_))), "{froze:?}");
    assert_eq!(postgres.sql("SELECT target FROM writgate.holds"), "kv/kept");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_jobs_behind_one_that_outdates_all_reads_still_share_theirs() {
    let postgres = Postgres::start();
    let (_password, nodes) = two_nodes(&postgres, PATIENCE);
    let (node, (go_on, may_go_on)) = (&nodes[0], mpsc::channel::<()>());
    // It keeps the writer until all the others wait, so that they share a transaction.
    let (begun, has_begun) = oneshot::channel();
    let first =
        node.write(Turn::ROUTINE, move |_| Ok(begun.send(()).is_ok() && may_go_on.recv().is_err()));
    let heartbeat = node.write(Turn::ROUTINE.locking(Lock::Heartbeats), |tx| tx.beat(true));
    let admissions = (0..50).map(|n| {
        let mut new = samples::approved(Kind::Repeatable, json!({}), &[&format!("target-{n}")]);
        node.write(Turn::to_take(&[Step::Admit], &new), move |tx| {
            assert!(tx.pauses()?.is_empty());
            tx.save(&mut new)
        })
    });
    let (first, (heartbeat, admissions, ())) = tokio::join!(first, async {
        has_begun.await.unwrap();
        tokio::join!(biased; heartbeat, join_all(admissions), async { drop(go_on) })
    });
    assert!(first.unwrap() && heartbeat.is_ok() && admissions.iter().all(Result::is_ok));

    // A session reports its figures as it ends.
    drop(nodes);
    let sessions = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'";
    eventually("only this session is left", || postgres.sql(sessions) == "1");
    let reads = "SELECT seq_scan + idx_scan FROM pg_stat_user_tables WHERE relname = 'pauses'";
    let reads: u32 = postgres.sql(reads).parse().unwrap();
    assert!((2..=8).contains(&reads), "{reads}");
}
