//! Writes files whole or not at all, with the permissions that their content calls for.

use std::{
    fs::{self, DirBuilder, File, Permissions},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, fchown},
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;
use writgate_problem::{FileResult, Problem};

/// Who may read a new file. The value is the mode of a folder; a file lacks its `x` bits.
#[derive(Clone, Copy)]
pub enum Readers {
    Owner = 0o700,
    /// Everyone whom the umask allows.
    Anyone = 0o777,
}

pub fn create_folder(path: &Path, readers: Readers) -> Result<(), Problem> {
    DirBuilder::new().recursive(true).mode(readers as u32).create(path).or_cannot("create", path)
}

/// Creates a file. If one is there already, leaves it as it is and returns false.
pub fn create(path: &Path, content: &[u8], readers: Readers) -> Result<bool, Problem> {
    put_in_place(write_temporary(path, content, readers as u32 & 0o666), path)
}

/// Like [`create`], for a secret that only the folder's owner may read. That is not root where root
/// adds a secret for a service.
pub fn create_for_folders_owner(path: &Path, content: &[u8]) -> Result<bool, Problem> {
    let temporary = write_temporary(path, content, 0o600).and_then(|temporary| {
        let (folder, file) = (fs::metadata(folder_of(path))?, temporary.as_file());
        if file.metadata()?.uid() == 0 {
            fchown(file, Some(folder.uid()), None)?;
        }
        Ok(temporary)
    });
    put_in_place(temporary, path)
}

fn put_in_place(temporary: io::Result<NamedTempFile>, path: &Path) -> Result<bool, Problem> {
    let created = temporary.and_then(|temporary| {
        temporary.persist_noclobber(path)?;
        File::open(folder_of(path))?.sync_all()
    });
    match created {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        Err(error) => Err(Problem::file("create", path, &error)),
    }
}

/// Replaces a file's content in one step. Its owner, its mode and any link to it stay.
pub fn replace(path: &Path, content: &[u8]) -> Result<(), Problem> {
    let replace = || {
        let path = fs::canonicalize(path)?;
        let old = fs::metadata(&path)?;
        let temporary = write_temporary(&path, content, 0o600)?;
        // Root edits files that a service's user must still be able to read.
        fchown(temporary.as_file(), Some(old.uid()), Some(old.gid()))?;
        temporary.as_file().set_permissions(old.permissions())?;
        temporary.persist(&path)?;
        File::open(folder_of(&path))?.sync_all()
    };
    replace().or_cannot("write", path)
}

/// Waits until no other command is changing `path`, and keeps them out while the result lives.
pub fn lock(path: &Path) -> Result<File, Problem> {
    let lock = || {
        // Lock the folder and not the file, because `replace` puts a new file in its place.
        let folder = File::open(folder_of(&fs::canonicalize(path)?))?;
        folder.lock()?;
        Ok(folder)
    };
    lock().or_cannot("lock", path)
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn write_temporary(beside: &Path, content: &[u8], mode: u32) -> io::Result<NamedTempFile> {
    let mut temporary = tempfile::Builder::new()
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(folder_of(beside))?;
    temporary.write_all(content)?;
    temporary.as_file().sync_all()?;
    Ok(temporary)
}

/// A folder's entries in the order of their names, without hidden ones such as an editor's lock files.
pub fn list(folder: &Path) -> Result<Vec<PathBuf>, Problem> {
    let listed = fs::read_dir(folder).and_then(|entries| entries.collect::<io::Result<Vec<_>>>());
    let listed = listed.or_cannot("read the folder", folder)?;
    let shown =
        listed.iter().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut paths: Vec<_> = shown.map(fs::DirEntry::path).collect();
    paths.sort();
    Ok(paths)
}
