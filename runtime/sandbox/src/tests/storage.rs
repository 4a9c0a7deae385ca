//! The registry and the cache of compiled code.

use std::{
    fs,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use super::*;
use crate::{Registry, RegistryError, pack};

fn version(version: &str) -> Vec<u8> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../handlers/testing/hostile");
    let manifest = fs::read_to_string(folder.join("handler.toml")).unwrap();
    pack(HOSTILE, &folder.join("wit"), &manifest.replace("1.0.0", version)).unwrap().bytes().into()
}

fn only_file(dir: &Path) -> PathBuf {
    let files: Vec<_> = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()).collect();
    let [file] = files.try_into().unwrap();
    file
}

#[test]
fn a_name_stands_for_the_latest_and_older_ones_stay_within_reach() {
    let (dir, caps) = (tempfile::tempdir().unwrap(), Caps::default());
    let registry = Registry::at(dir.path());
    let old = registry.register(HOSTILE, &caps).unwrap().digest;
    let new = registry.register(&version("1.1.0"), &caps).unwrap().digest;
    for (typed, digest) in [
        ("hostile", new),
        (" Hostile\r\n", new),
        ("hostile@1.0.0", old),
        (&old.to_string(), old),
        (&old.to_string()[..19], old),
        (&old.hex().to_uppercase(), old),
    ] {
        assert_eq!(registry.resolve(typed, &caps).unwrap().digest, digest, "{typed}");
    }
    for (typed, said) in [
        ("hostle", "did you mean `hostile`?"),
        ("../../names/x", "`writgate handler list`"),
        ("", "`writgate handler list`"),
        (&format!("sha256:{}", "0".repeat(64)), "`writgate handler register`"),
    ] {
        let error = registry.resolve(typed, &caps).unwrap_err().to_string();
        assert!(error.contains(said), "{typed}: {error}");
    }
    let listed = registry.list(&caps).unwrap();
    let listed: Vec<_> = listed.iter().map(|each| (each.digest, each.latest)).collect();
    assert_eq!(listed, [(new, true), (old, false)]);
}

#[test]
fn a_changed_file_is_never_opened_until_the_original_is_registered_again() {
    let (dir, caps) = (tempfile::tempdir().unwrap(), Caps::default());
    let registry = Registry::at(dir.path());
    let digest = registry.register(HOSTILE, &caps).unwrap().digest;
    fs::write(only_file(&dir.path().join("sha256")), version("6.6.6")).unwrap();
    assert!(matches!(registry.open(&digest, &caps), Err(RegistryError::Changed(_))));
    assert!(matches!(registry.resolve("hostile", &caps), Err(RegistryError::Changed(_))));
    assert!(registry.list(&caps).unwrap()[0].package.is_err());
    registry.register(HOSTILE, &caps).unwrap();
    assert_eq!(registry.open(&digest, &caps).unwrap().digest, digest);
}

async fn start_and_run(cache: &Path) {
    let sandbox = Sandbox::new(&Caps::default(), Some(cache.into())).unwrap();
    let handler = sandbox.load(&Package::open(HOSTILE, &Caps::default()).unwrap()).unwrap();
    assert_eq!(
        run(&pin(&handler, "kv.set", false), "plan", json!({}), &Arc::default()).await,
        Ok(())
    );
}

#[tokio::test]
async fn compiled_code_is_reused_unless_it_is_damaged() {
    let dir = tempfile::tempdir().unwrap();
    let cache = dir.path().join("cache");
    // Each compilation puts a new file in place.
    let entry = || fs::metadata(only_file(&cache)).unwrap().ino();
    start_and_run(&cache).await;
    assert_eq!(fs::metadata(&cache).unwrap().mode() & 0o777, 0o700);
    let first = entry();
    start_and_run(&cache).await;
    assert_eq!(entry(), first);

    let mut code = fs::read(only_file(&cache)).unwrap();
    let middle = code.len() / 2;
    code[middle] ^= 1;
    for damaged in [&code[..], &code[..10]] {
        let before = entry();
        fs::write(only_file(&cache), damaged).unwrap();
        start_and_run(&cache).await;
        assert_ne!(entry(), before);
    }
}

#[tokio::test]
async fn a_cache_that_cannot_be_made_or_that_others_can_write_is_done_without() {
    let dir = tempfile::tempdir().unwrap();
    fs::set_permissions(dir.path(), fs::Permissions::from_mode(0o777)).unwrap();
    start_and_run(dir.path()).await;
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);

    fs::write(dir.path().join("file"), "").unwrap();
    start_and_run(&dir.path().join("file/cache")).await;
}
