//! Tells that a file has changed, without reading it.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

/// The coarsest clock of a file system. Two edits within one tick can leave the same stamp.
const TICK: Duration = Duration::from_secs(2);

/// An edit changes one of these, and so does a link that leads to another file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stamp {
    inode: u64,
    size: u64,
    changed: SystemTime,
}

impl Stamp {
    pub(crate) fn of(path: &Path) -> Option<Self> {
        let file = fs::metadata(path).ok()?;
        let since_epoch =
            Duration::new(file.ctime().max(0).unsigned_abs(), file.ctime_nsec().try_into().ok()?);
        let changed = SystemTime::UNIX_EPOCH.checked_add(since_epoch)?;
        Some(Self { inode: file.ino(), size: file.len(), changed })
    }
}

/// What was made of some files, kept for as long as none of them changes.
pub(crate) struct UntilChanged<T>(Option<(Vec<(PathBuf, Stamp)>, T)>);

impl<T> Default for UntilChanged<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: Clone> UntilChanged<T> {
    /// A failure is not kept, since its cause may pass while the files stay as they are.
    pub(crate) fn get(
        &mut self,
        files: Vec<PathBuf>,
        now: SystemTime,
        read: impl FnOnce() -> Option<T>,
    ) -> Option<T> {
        let stamps = files.into_iter().map(|path| {
            let stamp = Stamp::of(&path)?;
            (now.duration_since(stamp.changed).ok()? > TICK).then_some((path, stamp))
        });
        let stamps: Option<Vec<_>> = stamps.collect();
        if let Some((_, kept)) = self.0.as_ref().filter(|(seen, _)| stamps.as_ref() == Some(seen)) {
            return Some(kept.clone());
        }
        let value = read();
        self.0 = stamps.zip(value.clone());
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_read_again_only_while_they_are_new_or_once_they_have_changed() {
        let folder = tempfile::tempdir().unwrap();
        let [a, b] = ["a", "b"].map(|name| folder.path().join(name));
        fs::write(&a, "1").unwrap();
        fs::write(&b, "1").unwrap();
        let (now, mut kept) = (SystemTime::now(), UntilChanged::default());
        let later = now + 100 * TICK;
        let mut get = |files: &[&PathBuf], at, read| {
            kept.get(files.iter().copied().cloned().collect(), at, || read)
        };
        assert_eq!(get(&[&a], now, Some("new")), Some("new"));
        assert_eq!(get(&[&a], later, None), None);
        assert_eq!(get(&[&a], later, Some("at rest")), Some("at rest"));
        assert_eq!(get(&[&a], later, Some("not read")), Some("at rest"));
        assert_eq!(get(&[&a, &b], later, Some("added")), Some("added"));
        fs::write(&b, "22").unwrap();
        assert_eq!(get(&[&a, &b], later, Some("edited")), Some("edited"));
        fs::remove_file(&b).unwrap();
        assert_eq!(get(&[&a, &b], later, None), None);
    }
}
