//! Lets the fault campaign (`tests/behaviour/campaign`) stand at every commit, and move the clock,
//! and the simulator drive a real store.
//!
//! Only the `faults` feature compiles it, and only tests turn that on. It is inert unless
//! `WRITGATE_FAULTS` names the campaign's socket.

use std::{
    io::{BufRead, BufReader, Write},
    os::unix::net::UnixStream,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicI64, AtomicU32, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
use writgate_core::{audit::AuditId, proposal::Stage, time::Timestamp};

use crate::{Clock, Result, Store, StoreError, Transaction, wake::Notices};

static CLOCK_OFFSET_MILLIS: AtomicI64 = AtomicI64::new(0);
static READS_TO_FAIL: AtomicU32 = AtomicU32::new(0);

/// Takes a line for each side of a commit, and answers `go` or why the commit fails.
static CAMPAIGN: LazyLock<Option<Mutex<BufReader<UnixStream>>>> = LazyLock::new(|| {
    let connect = || UnixStream::connect(std::env::var_os("WRITGATE_FAULTS")?).ok();
    let mut orders = connect()?;
    writeln!(orders, "orders").ok()?;
    std::thread::spawn(|| BufReader::new(orders).lines().map_while(Result::ok).for_each(obey));
    connect().map(BufReader::new).map(Mutex::new)
});

fn obey(order: String) {
    match order.split_once(' ') {
        Some(("clock", millis)) => CLOCK_OFFSET_MILLIS.store(millis.parse().unwrap_or(0), Relaxed),
        Some(("fail-reads", count)) => READS_TO_FAIL.store(count.parse().unwrap_or(0), Relaxed),
        _ => {}
    }
}

impl Store {
    /// One transaction on this thread, at a time that the caller sets. It rolls back unless `job`
    /// and then `before_commit` succeed. Gives the log's last id, and wakes nobody.
    pub fn transact_at<T>(
        &self,
        now: Timestamp,
        job: impl FnOnce(&mut dyn Transaction) -> Result<T>,
        before_commit: impl FnOnce(&Notices) -> Result<()>,
    ) -> Result<(T, AuditId, Notices)> {
        self.shared.with_connection(|connection| {
            let keys = self.keys();
            let mut tx = self.shared.begin(connection, &keys, false)?;
            tx.now = now;
            match job(&mut tx).and_then(|result| before_commit(&tx.notices).map(|()| result)) {
                Ok(result) => tx.finish().map(|done| Ok((result, done.last_id, done.notices))),
                Err(error) => connection.rollback().map(|()| Err(error)),
            }
        })?
    }
}

pub(crate) fn movable(clock: Clock) -> Clock {
    LazyLock::force(&CAMPAIGN);
    Arc::new(move || Timestamp::from_millis(clock().millis() + CLOCK_OFFSET_MILLIS.load(Relaxed)))
}

pub(crate) fn before_read() -> Result<()> {
    match READS_TO_FAIL.try_update(Relaxed, Relaxed, |left| left.checked_sub(1)) {
        Ok(_) => Err(StoreError::Unavailable("a read failed, as the campaign ordered".into())),
        Err(_) => Ok(()),
    }
}

pub(crate) fn before_commit(notices: &Notices) -> Result<()> {
    ask("before", notices).map_err(StoreError::Unavailable)
}

pub(crate) fn after_commit(notices: &Notices) -> Result<()> {
    ask("after", notices).map_err(StoreError::InDoubt)
}

fn ask(side: &str, notices: &Notices) -> Result<(), String> {
    let Some(campaign) = &*CAMPAIGN else { return Ok(()) };
    let mut line = format!("{side} {}", std::process::id());
    for proposal in &notices.saved {
        let step = match proposal.stage() {
            Stage::Inspected { .. } => "inspected",
            other => other.state().as_str(),
        };
        line += &format!(" {}={step}", proposal.id());
    }
    line.push('\n');
    let (campaign, mut verdict) = (&mut *campaign.lock(), String::new());
    let asked = campaign.get_mut().write_all(line.as_bytes());
    asked.and_then(|()| campaign.read_line(&mut verdict)).map_err(|error| error.to_string())?;
    if verdict == "go\n" { Ok(()) } else { Err(verdict.trim().into()) }
}
