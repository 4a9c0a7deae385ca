//! Refuses the system calls that would go around Landlock.

use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule, sock_filter,
};

const AF_SMC: libc::c_int = 43;
const IPPROTO_SMC: libc::c_int = 256;

pub(super) fn filter(has_database: bool) -> Result<BpfProgram, BackendError> {
    let rule = |argument, comparison, value: libc::c_int| {
        let value = value.unsigned_abs().into();
        let condition = SeccompCondition::new(argument, SeccompCmpArgLen::Dword, comparison, value);
        SeccompRule::new(vec![condition?])
    };
    // Landlock's ports hold for plain TCP that is opened with `connect`. These reach a listener otherwise.
    let mut sockets = vec![
        rule(0, SeccompCmpOp::Eq, AF_SMC)?,
        rule(2, SeccompCmpOp::Eq, IPPROTO_SMC)?,
        rule(2, SeccompCmpOp::Eq, libc::IPPROTO_MPTCP)?,
    ];
    if has_database {
        sockets.push(rule(0, SeccompCmpOp::Eq, libc::AF_UNIX)?);
    }
    let fast_open = |flags| {
        let mask = SeccompCmpOp::MaskedEq(libc::MSG_FASTOPEN.unsigned_abs().into());
        rule(flags, mask, libc::MSG_FASTOPEN).map(|rule| vec![rule])
    };
    let refused = [
        (libc::SYS_socket, sockets),
        (libc::SYS_sendto, fast_open(3)?),
        (libc::SYS_sendmsg, fast_open(2)?),
        (libc::SYS_sendmmsg, fast_open(3)?),
        // What a ring does is no system call, so this filter would not see it.
        (libc::SYS_io_uring_setup, Vec::new()),
        // Another process can be ended by lowering its limits.
        (libc::SYS_prlimit64, vec![rule(0, SeccompCmpOp::Ne, 0)?]),
    ];
    let refusal = SeccompAction::Errno(libc::EACCES.unsigned_abs());
    let architecture = std::env::consts::ARCH.try_into()?;
    let filter = SeccompFilter::new(refused.into(), SeccompAction::Allow, refusal, architecture)?;
    Ok([&without_x32(), BpfProgram::try_from(filter)?.as_slice()].concat())
}

/// On x86-64, each call has a second number, with this bit set.
fn without_x32() -> [sock_filter; 3] {
    use libc::{BPF_ABS, BPF_JGE, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
    const X32_BIT: u32 = 0x4000_0000;
    let step = |code: u32, k, jf| sock_filter { code: code as u16, jt: 0, jf, k };
    [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JGE, X32_BIT, 1),
        step(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::ENOSYS.unsigned_abs(), 0),
    ]
}
