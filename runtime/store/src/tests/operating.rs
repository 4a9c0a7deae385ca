//! Other processes, a full disk, retention and backups.

use std::{fs, os::unix::fs::symlink, path::PathBuf};

use rustix::fs::{CWD, Mode, mkfifoat};
use tokio::time::timeout;
use writgate_core::{
    audit::Event, code::Code, digest::Digest, lifecycle::Queue, pause::PauseScope,
};

use super::*;

const PATIENCE: Duration = Duration::from_secs(60);

impl Fixture {
    fn pipes(&self) -> Vec<PathBuf> {
        let files = fs::read_dir(self.folder.path()).unwrap().map(|entry| entry.unwrap().path());
        files.filter(|path| path.to_string_lossy().contains(".wake-")).collect()
    }

    async fn load(&self, id: ProposalId) -> Option<Proposal> {
        self.store.read(move |view| view.load(id)).await.unwrap()
    }

    async fn first_bad(&self) -> Option<u64> {
        match self.store.verify_audit(&[]).await.unwrap() {
            Verdict::Whole(_) => None,
            Verdict::Broken { first_bad, .. } => Some(first_bad),
        }
    }
}

#[tokio::test]
async fn another_process_is_woken_whichever_started_first() {
    for listener_is_first in [true, false] {
        let fixture = Fixture::new();
        let other = fixture.reopen().unwrap();
        let (listener, writer) =
            if listener_is_first { (&fixture.store, &other) } else { (&other, &fixture.store) };
        // Each begins with a wake-up for whatever it has missed.
        listener.wakers().work_for(Role::Executor).await;
        writer.wakers().work_for(Role::Gate).await;
        for value in 0..20 {
            let mut proposal = set(value, &["a"]);
            let id = proposal.id();
            writer.write(Turn::ROUTINE, move |tx| tx.save(&mut proposal)).await.unwrap();
            // This has no look of its own, so only a hint can end it.
            let named = async {
                let is_it = |it: &Handover| (it.id, it.queue) == (id, Queue::Approved);
                loop {
                    let work = listener.wakers().work_for(Role::Executor).await;
                    // A newcomer that the writer did not know yet is told to look.
                    if work.handed.iter().any(is_it) || value == 0 && work.needs_look {
                        break;
                    }
                }
            };
            timeout(PATIENCE, named).await.unwrap();
        }
    }
}

#[tokio::test]
async fn a_follower_gets_what_another_process_saved_and_the_log_is_seen_to_grow() {
    let fixture = Fixture::new();
    let (other, approved) = (fixture.reopen().unwrap(), fixture.save(set(1, &["a"])).await);
    let follower = other.wakers().follow(approved.id());
    let (heard, end, _) = tokio::join!(
        follower.after(&other, &approved, Interest::Rest),
        other.audit_grew(2),
        fixture.finish(approved.clone())
    );
    assert_eq!((heard.unwrap().state(), end.unwrap().id), (State::Executed, 4));
}

#[tokio::test]
async fn a_wake_up_pipe_is_removed_with_its_process_and_no_other_file_is_written_to() {
    let fixture = Fixture::new();
    let path = |name| fixture.folder.path().join(name);
    mkfifoat(CWD, path(".wake-killed"), Mode::RWXU).unwrap();
    fs::write(path(".wake-file"), "").unwrap();
    symlink(path(".wake-file"), path(".wake-link")).unwrap();

    let other = fixture.reopen().unwrap();
    other.wakers().work_for(Role::Gate).await;
    other.write(Turn::ROUTINE, |tx| tx.save(&mut set(1, &["a"]))).await.unwrap();
    assert_eq!(fs::read(path(".wake-file")).unwrap(), b"");
    assert_eq!((fixture.pipes().len(), path(".wake-killed").exists()), (3, false));
    drop(other);
    assert_eq!(fixture.pipes().len(), 2);
}

#[tokio::test]
async fn a_full_disk_refuses_loses_nothing_and_heals() {
    let fixture = Fixture::new();
    let allow = |sql| fixture.store.write(Turn::ROUTINE, move |tx| tx.exists(sql, &[]));
    allow("PRAGMA max_page_count = 60").await.unwrap();
    let mut acknowledged = Vec::new();
    let refusal = loop {
        let mut proposal = set(1, &["a"]);
        match fixture
            .store
            .write(Turn::ROUTINE, move |tx| tx.save(&mut proposal).map(|()| proposal.id()))
            .await
        {
            Ok(id) => acknowledged.push(id),
            Err(refusal) => break refusal,
        }
    };
    assert!(matches!(&refusal, StoreError::Unavailable(why) if why.contains("full")), "{refusal}");
    allow("PRAGMA max_page_count = 1000").await.unwrap();
    acknowledged.push(fixture.save(set(2, &["a"])).await.id());
    let stored = fixture.store.read(|view| view.unclaimed(Queue::Approved)).await.unwrap();
    assert_eq!(stored.iter().map(|each| each.id).collect::<Vec<_>>(), acknowledged);
    assert_eq!(fixture.first_bad().await, None);
}

#[tokio::test]
async fn retention_erases_what_ended_long_ago_and_no_other_removal_passes() {
    let fixture = Fixture::new();
    let mut old = Vec::new();
    // More than one batch of either kind.
    for value in 0..260 {
        old.push(set(value, &["a"]));
    }
    let old = join_all(
        old.into_iter().map(|each| async { fixture.finish(fixture.save(each).await).await }),
    )
    .await;
    let unfinished = fixture.save(set(1, &["b"])).await;
    fixture.pass(3600);
    let cutoff = fixture.store.now();
    fixture.pass(1);
    let recent = fixture
        .store
        .write(Turn::ROUTINE, |tx| tx.pause(PauseScope::Everything, "me", None, Role::Gate));
    recent.await.unwrap();

    let erased = fixture.store.erase_before(cutoff).await.unwrap();
    assert_eq!(erased, Erased { proposals: 260, details: 260 * 3 + 2 });
    assert_eq!(fixture.store.erase_before(cutoff).await.unwrap(), Erased::default());
    assert!(fixture.load(old[0].id()).await.is_none());
    let unfinished = fixture.load(unfinished.id()).await.unwrap();
    assert_eq!(
        spend(fixture.store.clone(), old[0].clone()).await,
        Err(GrantError::Expired(NOW + GRANT_LIFE))
    );
    let timeline = fixture.store.read(move |view| view.timeline(&unfinished)).await.unwrap();
    let events: Vec<_> = timeline.iter().map(|record| (record.link.event, record.erased)).collect();
    assert_eq!(events, [(Event::Proposed, true), (Event::Granted, true)]);
    assert_eq!(fixture.first_bad().await, None);

    let erase_pause = |text: String| match text.rsplit_once('\t') {
        Some((rest, detail)) if rest.contains("paused") => {
            format!("{rest}\t{}", Digest::of(detail))
        }
        _ => text,
    };
    fixture.edit_packed(("audit_blocks", "last_id"), erase_pause).await;
    assert_eq!(fixture.first_bad().await, Some(260 * 4 + 3));
}

#[test]
fn every_table_has_the_key_that_a_backup_needs() {
    let tables = sqlite::tables(schema::LATEST).unwrap();
    assert!(tables.iter().any(|table| table.name == "proposals"));
    assert!(tables.iter().all(|table| table.key_length > 0));
}

#[tokio::test]
async fn a_restored_store_is_paused_and_nothing_unfinished_runs_or_is_called_denied() {
    let fixture = Fixture::new();
    // More rows than one page of a table.
    let many = (0..130).map(|value| set(value, &["a"]));
    let done =
        join_all(many.map(|each| async { fixture.finish(fixture.save(each).await).await })).await;
    let approved = fixture.save(set(1, &["b"])).await;
    let mut pending = pending(&["c"]);
    let pending =
        fixture.store.write(Turn::ROUTINE, move |tx| tx.save(&mut pending).map(|()| pending.id()));
    let pending = pending.await.unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    fixture.store.back_up(file.path()).await.unwrap();
    let backup = || Backup::open(file.path(), keys()).unwrap();
    let survey = backup().survey().await.unwrap();
    assert!(matches!(survey.audit, Verdict::Whole(Head { id: 524, .. })), "{survey:?}");
    assert_eq!((survey.proposals, survey.untrusted.len()), (132, 0));

    fixture.finish(approved.clone()).await;
    let restore = |replace| fixture.store.restore(backup(), "me".into(), replace);
    assert!(matches!(restore(false).await, Err(StoreError::NotEmpty(526))));
    let restored = restore(true).await.unwrap();
    assert_eq!((restored.unconfirmed, restored.pending), (vec![approved.id()], vec![pending]));
    assert_eq!(fixture.load(approved.id()).await.unwrap().code(), Code::Restored);
    assert!(fixture.load(pending).await.unwrap().message().contains("check the target first"));
    assert_eq!(fixture.load(done[129].id()).await.unwrap().state(), State::Executed);
    assert_eq!(fixture.runnable().await, []);
    assert_eq!(spend(fixture.store.clone(), approved).await, Err(GrantError::Spent(NOW)));
    let pauses = fixture.store.read(|view| view.pauses()).await.unwrap();
    assert_eq!(pauses[0].scope, PauseScope::Everything);
    assert_eq!(fixture.first_bad().await, None);
}
