//! Covers the whole file system but for some paths, with as few files and folders as it takes.
//!
//! The folders above a closed path are not covered themselves, only what else is in them. So nothing
//! can be made or renamed there, which also keeps a closed folder from being swapped for another.

use std::{
    collections::BTreeSet,
    fs,
    path::{Component, Path, PathBuf},
};

/// As many as the kernel follows.
const MAX_LINKS: usize = 40;

pub(super) fn all_but(paths: &[PathBuf]) -> Vec<PathBuf> {
    let mut closed = BTreeSet::new();
    for path in paths {
        close(&std::path::absolute(path).unwrap_or_else(|_| path.clone()), &mut closed, MAX_LINKS);
    }
    let above: BTreeSet<_> = closed.iter().flat_map(|path| path.ancestors().skip(1)).collect();
    let is_closed = |path: &Path| path.ancestors().any(|each| closed.contains(each));
    let beside =
        above.iter().filter(|folder| !is_closed(folder)).flat_map(|folder| entries(folder));
    beside.map(|it| it.path()).filter(|it| !above.contains(&**it) && !is_closed(it)).collect()
}

/// Adds where the path really leads, each link on the way, and where the links within it lead.
fn close(path: &Path, closed: &mut BTreeSet<PathBuf>, links_left: usize) {
    let (mut real, mut rest) = (PathBuf::new(), path.components());
    while let Some(component) = rest.next() {
        if component == Component::ParentDir {
            real.pop();
            continue;
        }
        let next = real.join(component);
        if let Some((target, links_left)) = fs::read_link(&next).ok().zip(links_left.checked_sub(1))
        {
            closed.insert(next);
            return close(&real.join(target).join(rest), closed, links_left);
        }
        real = next;
    }
    if closed.insert(real.clone()) {
        close_links_in(&real, closed);
    }
}

fn close_links_in(folder: &Path, closed: &mut BTreeSet<PathBuf>) {
    for entry in entries(folder) {
        match entry.file_type() {
            Ok(kind) if kind.is_symlink() => close(&entry.path(), closed, MAX_LINKS),
            Ok(kind) if kind.is_dir() => close_links_in(&entry.path(), closed),
            _ => {}
        }
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}
