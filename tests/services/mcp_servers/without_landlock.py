"""Runs its arguments as on a kernel that has no Landlock."""

import ctypes
import os
import struct
import sys

LANDLOCK_CREATE_RULESET = 444
LOAD_NUMBER, SKIP_UNLESS, RETURN = 0x20, 0x15, 0x06
ENOSYS, ALLOW = 0x0005_0026, 0x7FFF_0000
SET_NO_NEW_PRIVS, SET_SECCOMP, FILTER = 38, 22, 2

steps = [
    (LOAD_NUMBER, 0, 0, 0),
    (SKIP_UNLESS, 0, 1, LANDLOCK_CREATE_RULESET),
    (RETURN, 0, 0, ENOSYS),
    (RETURN, 0, 0, ALLOW),
]
code = ctypes.create_string_buffer(
    b"".join(struct.pack("HBBI", *step) for step in steps)
)
program = struct.pack("HP", len(steps), ctypes.addressof(code))
prctl = ctypes.CDLL(None).prctl
assert prctl(SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0
assert prctl(SET_SECCOMP, FILTER, program, 0, 0) == 0
os.execv(sys.argv[1], sys.argv[1:])
