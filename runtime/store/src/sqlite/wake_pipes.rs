//! Hints between the processes that share a SQLite file.
//!
//! A process that waits for hints has a named pipe beside the database, open to the same
//! users. A pipe, unlike a socket, can be given its mode through a handle and has no limit on its path.
//! Writing a hint never blocks, and a process that is alone writes none.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, BufRead, BufReader, ErrorKind, Read, Write},
    os::unix::fs::{FileTypeExt, MetadataExt},
    path::{Path, PathBuf},
    sync::{Arc, OnceLock, Weak},
};

use parking_lot::Mutex;
use rustix::{
    fs::{CWD, Mode, OFlags, mkfifoat},
    io::Errno,
};

use super::files;
use crate::{
    Result,
    wake::{
        Notices, Wakers,
        hint::{Hint, new_sender},
    },
};

const PREFIX: &str = ".wake-";
/// `PIPE_BUF`: a write up to this size is never split or mixed with another.
const MAX_HINT_BYTES: usize = if cfg!(target_os = "linux") { 4096 } else { 512 };

pub(super) struct WakePipes {
    database: PathBuf,
    sender: String,
    own: OnceLock<File>,
    others: Mutex<HashMap<String, File>>,
}

/// Another user can write to the folder, and must not lead this process to some other file.
fn open_pipe(path: &Path, access: OFlags) -> io::Result<File> {
    let flags = access | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let pipe = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    let is_pipe = pipe.metadata()?.file_type().is_fifo();
    if is_pipe { Ok(pipe) } else { Err(ErrorKind::InvalidInput.into()) }
}

impl WakePipes {
    pub(super) fn beside(database: &Path) -> Result<Arc<Self>> {
        let pipes = Self {
            database: database.into(),
            sender: new_sender()?,
            own: OnceLock::new(),
            others: Mutex::default(),
        };
        pipes.find_others();
        Ok(Arc::new(pipes))
    }

    fn path_of(&self, sender: &str) -> PathBuf {
        self.database.with_file_name(format!("{PREFIX}{sender}"))
    }

    /// Returns how many there are.
    pub(super) fn find_others(&self) -> usize {
        let entries =
            fs::read_dir(files::folder_of(&self.database)).into_iter().flatten().flatten();
        let found = entries.filter_map(|entry| {
            let name = entry.file_name();
            let sender = name.to_str()?.strip_prefix(PREFIX).filter(|name| *name != self.sender)?;
            let opened = open_pipe(&entry.path(), OFlags::WRONLY | OFlags::NONBLOCK);
            // Nobody reads it: its process was killed.
            if opened.as_ref().is_err_and(|error| Errno::from_io_error(error) == Some(Errno::NXIO))
            {
                let _ = fs::remove_file(entry.path());
            }
            Some((sender.to_owned(), opened.ok()?))
        });
        let found: Vec<_> = found.collect();
        let count = found.len();
        self.others.lock().extend(found);
        count
    }

    pub(super) fn known_others(&self) -> usize {
        self.others.lock().len()
    }

    pub(super) fn notify(&self, notices: &Notices) {
        if !self.others.lock().is_empty() {
            notices.hints(&self.sender, MAX_HINT_BYTES).iter().for_each(|hint| self.send(hint));
        }
    }

    fn send(&self, hint: &str) {
        self.others.lock().retain(|_, pipe| {
            !pipe.write(hint.as_bytes()).is_err_and(|error| error.kind() == ErrorKind::BrokenPipe)
        });
    }

    pub(super) fn listen(self: &Arc<Self>, wakers: Arc<Wakers>) -> io::Result<()> {
        // Under its real name, others would take it for left behind until it is open.
        let draft = self.database.with_file_name(format!(".new{PREFIX}{}", self.sender));
        mkfifoat(CWD, &draft, Mode::RUSR | Mode::WUSR)?;
        let pipe = open_pipe(&draft, OFlags::RDWR)?;
        let database = self.database.metadata()?;
        files::share(&pipe, database.mode() & 0o660, &database)?;
        fs::rename(&draft, self.path_of(&self.sender))?;
        let _ = self
            .own
            .set(open_pipe(&self.path_of(&self.sender), OFlags::WRONLY | OFlags::NONBLOCK)?);

        // Of two processes that start together, at least one finds the other here and makes itself known.
        self.find_others();
        self.send(&format!("{}\n", self.sender));
        wakers.catch_up();
        let pipes = Arc::downgrade(self);
        let receive_hints = move || receive_hints(BufReader::new(pipe), &pipes, &wakers);
        std::thread::Builder::new().name("store-listener".into()).spawn(receive_hints).map(drop)
    }
}

fn receive_hints(mut pipe: BufReader<File>, pipes: &Weak<WakePipes>, wakers: &Wakers) {
    let mut line = Vec::new();
    while pipe.by_ref().take(MAX_HINT_BYTES as u64).read_until(b'\n', &mut line).is_ok() {
        let Some(pipes) = pipes.upgrade() else { return };
        let hint = Hint::parse(str::from_utf8(&line).unwrap_or_default());
        let knows_sender = || pipes.others.lock().contains_key(hint.sender);
        if !knows_sender() {
            pipes.find_others();
            // A newcomer has missed what was committed since it last looked.
            if knows_sender() {
                pipes.send(&format!("{} gea\n", pipes.sender));
            }
        }
        wakers.pass_on(&hint);
        line.clear();
    }
}

impl Drop for WakePipes {
    fn drop(&mut self) {
        if let Some(mut own) = self.own.take() {
            let _ = fs::remove_file(self.path_of(&self.sender));
            // It wakes the listener, which then ends.
            let _ = own.write(b"\n");
        }
    }
}
