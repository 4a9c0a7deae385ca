//! What a node that is frozen in the middle of a transaction holds up, and what it does not.

use std::{sync::mpsc, time::Duration};

use tokio::{sync::oneshot, task::JoinHandle};
use writgate_core::{
    audit::Head,
    keys::Role,
    limits::{Charge, Quota},
    pause::PauseScope,
    proposal::{Kind, Proposal, samples},
};
use writgate_store::{AuditRecord, Lock, Result, Step, Storage, Store, Transaction, Turn, Verdict};

use super::nodes::two_nodes;
use crate::{
    harness::{PATIENCE, eventually, json},
    start::Postgres,
};

const HOUR: Duration = Duration::from_secs(3600);

/// Stands for a check and the step that it allows. It calls `between` in between, and says whether it stepped.
type Job = Box<dyn FnOnce(&mut dyn Transaction, &dyn Fn()) -> Result<bool> + Send>;

fn job(job: impl FnOnce(&mut dyn Transaction, &dyn Fn()) -> Result<bool> + Send + 'static) -> Job {
    Box::new(job)
}

fn start(
    node: &Store,
    turn: Turn,
    job: Job,
    between: impl Fn() + Send + 'static,
) -> JoinHandle<bool> {
    let node = node.clone();
    tokio::spawn(async move { node.transact(turn, move |tx| job(tx, &between)).await.unwrap() })
}

/// Runs the job up to its step. It goes on when the sender is dropped.
async fn freeze(node: &Store, (turn, job): (Turn, Job)) -> (JoinHandle<bool>, mpsc::Sender<()>) {
    let ((checked, has_checked), (thaw, thawed)) = (oneshot::channel(), mpsc::channel());
    let checked = std::cell::Cell::new(Some(checked));
    let frozen = start(node, turn, job, move || {
        checked.take().unwrap().send(()).unwrap();
        let _ = thawed.recv();
    });
    has_checked.await.unwrap();
    (frozen, thaw)
}

/// One node is frozen after its check while the other tries the same. Only the first may step.
async fn only_one_steps<J>(prepare: impl AsyncFnOnce(&Store) -> J)
where
    J: Fn(usize) -> (Turn, Job),
{
    let postgres = Postgres::start();
    let (_password, [one, other]) = two_nodes(&postgres, PATIENCE);
    let job_of = prepare(&one).await;
    let ((first, thaw), (turn, job)) = (freeze(&one, job_of(0)).await, job_of(1));
    let second = start(&other, turn, job, || {});
    let is_waiting = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted";
    eventually("it waits or is done", || second.is_finished() || postgres.sql(is_waiting) != "0");
    drop(thaw);
    assert_eq!([first.await.unwrap(), second.await.unwrap()], [true, false]);
}

fn write_by(agent: &str, targets: &[&str]) -> Proposal {
    samples::approved_for(agent, Kind::Repeatable, json!({}), targets)
}

async fn stored(node: &Store, mut proposal: Proposal) -> Proposal {
    let turn = Turn::to_take(&[Step::Admit], &proposal);
    let saved = node.transact(turn, |tx| {
        tx.record_grant(proposal.grant_id(), &[])?;
        tx.save(&mut proposal).map(|()| proposal)
    });
    saved.await.unwrap()
}

/// Takes a new proposal in and begins its run, if its targets are free.
fn begin_run(mut proposal: Proposal) -> (Turn, Job) {
    let turn = Turn::to_take(&[Step::Admit, Step::Spend], &proposal);
    let job = job(move |tx, between| {
        let is_free = !tx.must_wait(&proposal)?;
        between();
        if is_free {
            samples::run(&mut proposal, None);
            tx.save(&mut proposal)?;
        }
        Ok(is_free)
    });
    (turn, job)
}

fn charge(bucket: &str) -> (Turn, Job) {
    let charge = Charge { bucket: bucket.into(), item: None, amount: 1 };
    let turn = Turn::ROUTINE.locking(Lock::Bucket(bucket.into()));
    let job = job(move |tx, between| {
        let has_room = tx.quota(&charge, 1, HOUR)? == Quota::Enough;
        between();
        if has_room {
            tx.record_grant(write_by("bot", &[]).grant_id(), &[(charge, tx.now() + HOUR)])?;
        }
        Ok(has_room)
    });
    (turn, job)
}

#[tokio::test(flavor = "multi_thread")]
async fn the_lock_of_a_proposal_lets_one_node_move_it() {
    only_one_steps(async |node| {
        let known = stored(node, write_by("bot", &[])).await;
        move |_| {
            let (turn, mut proposal) = (Turn::to_take(&[Step::Spend], &known), known.clone());
            let job = job(move |tx, between| {
                let is_current = tx.is_current(&proposal)?;
                between();
                if is_current {
                    samples::run(&mut proposal, None);
                    tx.save(&mut proposal)?;
                }
                Ok(is_current)
            });
            (turn, job)
        }
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_lock_of_a_target_lets_one_run_begin() {
    only_one_steps(async |_| |nth: usize| begin_run(write_by(["one", "other"][nth], &["shared"])))
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_lock_of_a_bucket_lets_one_charge_have_its_last_room() {
    only_one_steps(async |_| |_| charge("few")).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_lock_of_an_agent_lets_one_of_two_equal_requests_in() {
    only_one_steps(async |_| {
        |_| {
            let mut proposal = write_by("bot", &[]);
            let turn = Turn::to_take(&[Step::Admit], &proposal);
            let job = job(move |tx, between| {
                let is_new =
                    tx.find_duplicate("bot", [proposal.record().fingerprint; 2])?.is_none();
                between();
                if is_new { tx.save(&mut proposal).map(|()| true) } else { Ok(false) }
            });
            (turn, job)
        }
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lock_that_no_job_has_named_is_taken_all_the_same() {
    only_one_steps(async |_| |_| (Turn::ROUTINE, charge("few").1)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_frozen_node_holds_up_only_its_proposal_targets_buckets_and_agent() {
    let postgres = Postgres::start();
    let (_password, [frozen, other]) = two_nodes(&postgres, PATIENCE);
    let (mut own, mut apart) =
        (write_by("bot", &["own"]), stored(&other, write_by("bot", &["apart"])).await);
    // It has sent its changes, so it also has the locks of their rows.
    let write_and_wait = job(move |tx, between| {
        charge("few").1(tx, &|| {})?;
        tx.save(&mut own)?;
        tx.runnable()?;
        between();
        Ok(true)
    });
    let (frozen, thaw) = freeze(&frozen, (Turn::ROUTINE, write_and_wait)).await;

    let run = |(turn, job)| start(&other, turn, job, || {});
    let related =
        [begin_run(write_by("two", &["own"])), charge("few"), begin_run(write_by("bot", &["new"]))];
    let related = related.map(run);
    let go_on = (
        Turn::to_take(&[Step::Spend], &apart),
        job(move |tx, _| {
            samples::run(&mut apart, None);
            tx.save(&mut apart).map(|()| true)
        }),
    );
    let pause = (
        Turn::URGENT.locking(Lock::Pauses),
        job(|tx, _| tx.pause(PauseScope::Everything, "ann", None, Role::Gate).map(|_| true)),
    );
    for unrelated in [begin_run(write_by("three", &["else"])), charge("others"), go_on, pause] {
        assert!(run(unrelated).await.unwrap());
    }
    assert!(related.iter().all(|job| !job.is_finished()));

    drop(thaw);
    frozen.await.unwrap();
    let stepped = futures_util::future::try_join_all(related).await.unwrap();
    assert_eq!(stepped, [false, false, true]);
    assert!(matches!(other.verify_audit(&[]).await.unwrap(), Verdict::Whole(_)));
}

#[tokio::test(flavor = "multi_thread")]
async fn commits_of_many_nodes_at_once_make_one_log_that_a_reader_follows_without_a_gap() {
    const EACH: usize = 150;
    let postgres = Postgres::start();
    let [(_one, nodes), (_other, more)] = [(); 2].map(|()| two_nodes(&postgres, PATIENCE));
    let reader = nodes[0].clone();
    let writing =
        nodes.into_iter().chain(more).zip(["a", "b", "c", "d"]).map(|(node, agent)| async move {
            let mut own = Vec::new();
            for _ in 0..EACH {
                let proposal = stored(&node, write_by(agent, &[agent])).await;
                own.push((proposal.audit_id().unwrap(), proposal.id()));
            }
            own
        });
    let reading = async {
        let (mut head, mut read) = (Head::of_empty_log(), Vec::new());
        // Each proposal has two entries.
        while read.len() < 2 * 4 * EACH {
            let note = |record: AuditRecord| {
                read.push(record.link.subject.proposal_id);
                Result::<()>::Ok(())
            };
            match reader.walk_audit(head, note).await.unwrap() {
                Verdict::Whole(end) => head = end,
                broken => panic!("{broken:?}"),
            }
        }
        read
    };
    let (written, read) = tokio::join!(futures_util::future::join_all(writing), reading);
    assert!(
        written.concat().into_iter().all(|(id, proposal)| read[id as usize - 1] == Some(proposal))
    );
}
