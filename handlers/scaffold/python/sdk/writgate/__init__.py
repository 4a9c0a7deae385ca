"""Write a Writgate handler in Python.

Describe the action in `wit/`, and write its steps as plain functions in `src/handler.py`.
"""

from wit_world.imports.types import Check, Mail, Observation, Receipt

from ._additions import Part, with_bytes, with_parts, with_placeholder
from ._context import log, proposal_id, setting
from ._failure import Failure
from ._http import Reply, Request, read_document
from ._mail import MailWithHeaders
from ._plan import (
    Plan,
    absent,
    between,
    cannot_check,
    contains,
    equals,
    not_yet,
    observed,
    one_of,
    rejected,
    send_all,
)
from ._sql import Statement, query
from ._undo import no_undo, only_parts, undo_by
from ._value import Value

__all__ = [
    "Check",
    "Failure",
    "Mail",
    "MailWithHeaders",
    "Observation",
    "Part",
    "Plan",
    "Receipt",
    "Reply",
    "Request",
    "Statement",
    "Value",
    "absent",
    "between",
    "cannot_check",
    "contains",
    "equals",
    "log",
    "no_undo",
    "not_yet",
    "observed",
    "one_of",
    "only_parts",
    "proposal_id",
    "query",
    "read_document",
    "rejected",
    "send_all",
    "setting",
    "undo_by",
    "with_bytes",
    "with_parts",
    "with_placeholder",
]
