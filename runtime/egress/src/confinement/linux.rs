//! Confines a command with Landlock, which needs no privilege and works inside a container.

use std::{
    collections::BTreeSet,
    io,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::Command,
};

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, NetPort, PathBeneath,
    Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetError, Scope,
};
use rustix::{
    fs::{FileType, Mode, OFlags},
    process::{self, Signal},
};

use super::{Confinement, open_paths::all_but, system_calls};

/// The first that keeps signals in.
const VERSION: ABI = ABI::V6;
/// Through these, a process can change others of its user, and their control groups.
const READ_ONLY: [&str; 2] = ["/proc", "/sys"];

pub(super) fn confine(from: &Confinement, command: &mut Command) -> Result<(), String> {
    let ruleset = empty_ruleset().map_err(|_| {
        "that needs Linux 6.12 or later, with Landlock switched on and its system calls allowed"
    })?;
    let binary = std::env::current_exe().map_err(|error| error.to_string())?;
    let ruleset = with_rules(ruleset, from, binary).map_err(|error| error.to_string())?;
    let filter = system_calls::filter(from.has_database).map_err(|error| error.to_string())?;
    let (mut ruleset, parent, is_root) =
        (Some(ruleset), process::getpid(), process::geteuid().is_root());
    let enter = move || {
        // Without a terminal, it cannot type into the operator's.
        process::setsid()?;
        drop_capabilities(is_root)?;
        // A call that it still works on must not land after its executor has died.
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        let ruleset = ruleset.take().filter(|_| process::getppid() == Some(parent));
        let refused = || io::Error::from_raw_os_error(libc::EPERM);
        ruleset.ok_or_else(refused)?.restrict_self().map_err(|_| refused())?;
        seccompiler::apply_filter(&filter).map_err(|_| refused())
    };
    #[allow(unsafe_code, reason = "only the child itself can enter its confinement")]
    // SAFETY: `enter` makes system calls with what was prepared above. It takes no lock and allocates nothing.
    unsafe {
        command.pre_exec(enter)
    };
    Ok(())
}

fn empty_ruleset() -> Result<RulesetCreated, RulesetError> {
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        // The names in a folder are no secret, and a server could otherwise not list any folder above Writgate's.
        .handle_access(AccessFs::from_all(VERSION) & !AccessFs::ReadDir)?
        .handle_access(AccessNet::ConnectTcp | AccessNet::BindTcp)?
        .scope(Scope::Signal)?
        .create()
}

/// Landlock only knows what is allowed, so everything else is listed.
fn with_rules(
    mut ruleset: RulesetCreated,
    from: &Confinement,
    binary: PathBuf,
) -> Result<RulesetCreated, RulesetError> {
    let read = AccessFs::ReadFile | AccessFs::Execute;
    let write = AccessFs::from_write(VERSION);
    let mut unchangeable = from.hidden.clone();
    unchangeable.extend([binary]);
    let writable = all_but(&unchangeable).into_iter();
    let writable =
        writable.filter(|path| !READ_ONLY.iter().any(|system| path == Path::new(system)));
    let readable = all_but(&from.hidden).into_iter().map(|path| (path, read));
    for (path, access) in readable.chain(writable.map(|path| (path, write))) {
        if let Some(rule) = rule_for(&path, access) {
            ruleset = ruleset.add_rule(rule)?;
        }
    }
    let bound = from.bound_ports.get().into_iter().flatten();
    // Listening on port 0 asks for any free one.
    let closed: BTreeSet<_> = from.ports.iter().chain(bound).filter(|port| **port != 0).collect();
    (0..=u16::MAX).filter(|port| !closed.contains(port)).try_fold(ruleset, |ruleset, port| {
        ruleset.add_rule(NetPort::new(port, AccessNet::ConnectTcp | AccessNet::BindTcp))
    })
}

/// `None` for what has gone, and for a link: its target has a rule of its own, or none.
fn rule_for(path: &Path, access: BitFlags<AccessFs>) -> Option<PathBeneath<rustix::fd::OwnedFd>> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let file = rustix::fs::open(path, flags, Mode::empty()).ok()?;
    match FileType::from_raw_mode(rustix::fs::fstat(&file).ok()?.st_mode) {
        FileType::Symlink => None,
        FileType::Directory => Some(PathBeneath::new(file, access)),
        _ => Some(PathBeneath::new(file, access & AccessFs::from_file(VERSION))),
    }
}

/// Root keeps only its access to files, which Landlock limits. Its other powers would go around that.
#[allow(unsafe_code, reason = "libc has no wrapper for capset")]
fn drop_capabilities(is_root: bool) -> io::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    const CHOWN_DAC_OVERRIDE_AND_FOWNER: u32 = 0b1011;
    let kept = if is_root { CHOWN_DAC_OVERRIDE_AND_FOWNER } else { 0 };
    let mut header = [VERSION_3, 0];
    // Effective, permitted and inheritable, for the lower and the upper half of the capabilities.
    let mut sets = [0_u32; 6];
    let mut call = |number, sets: &mut [u32; 6]| {
        // SAFETY: both arrays have the size and layout that version 3 of these calls reads and writes.
        let status = unsafe { libc::syscall(number, header.as_mut_ptr(), sets.as_mut_ptr()) };
        if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    };
    call(libc::SYS_capget, &mut sets)?;
    let lowered = [sets[0] & kept, sets[1] & kept, 0, 0, 0, 0];
    // A service manager may forbid the call to a process that has nothing to drop.
    if lowered == sets { Ok(()) } else { call(libc::SYS_capset, &mut { lowered }) }
}
