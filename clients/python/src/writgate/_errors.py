"""What is raised in place of an outcome."""

from collections.abc import Mapping, Sequence
from typing import Any

from ._outcome import Outcome


class WritgateError(Exception):
    """The base of this package's errors."""


class Refused(WritgateError):
    """The request was not taken, as with a bad parameter or a wrong key."""

    def __init__(self, body: Mapping[str, Any], retry_after: float | None = None):
        # Given in full, so that the error survives pickling between processes.
        super().__init__(body, retry_after)
        self.code: str = body["code"]
        self.message: str = body["message"]
        self.fields: Sequence[Mapping[str, Any]] = body.get("fields") or []
        self.retry_after = retry_after

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class NoAnswer(WritgateError):
    """Writgate did not answer in time. The request may have been taken all the same."""

    def __init__(self, cause: str, idempotency_key: str | None = None):
        super().__init__(cause, idempotency_key)
        self.cause = cause
        self.idempotency_key = idempotency_key

    def __str__(self) -> str:
        text = f"No answer from Writgate ({self.cause})."
        if self.idempotency_key is None:
            return text
        return (
            f"{text} The action may have happened, so do not propose it anew. Only the "
            f"same request with the idempotency key {self.idempotency_key} is safe."
        )


class NotExecuted(WritgateError):
    """`execute` got another state than `executed`. That is not always a failure."""

    def __init__(self, outcome: Outcome):
        super().__init__(outcome)
        self.outcome = outcome

    def __str__(self) -> str:
        return f"{self.outcome.raw['state']}: {self.outcome.message}"
