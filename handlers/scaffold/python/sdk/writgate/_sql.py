"""Uses the statements that the operator named in a `postgres` connection."""

from collections.abc import Mapping
from dataclasses import dataclass

from wit_world.imports.types import SqlStatement

from . import _host
from ._value import Value, from_wit, named


def query(statement: str, arguments: Mapping[str, Value]) -> list[dict[str, Value]]:
    """Runs a reading statement now, from `inspect` or `observe`, and returns its rows."""
    rows = _host.call(_host.sql.query, statement, named(arguments))
    return [{column.name: from_wit(column.value) for column in row} for row in rows]


@dataclass(frozen=True)
class Statement:
    """A write that must change exactly `rows` rows, or is rolled back."""

    name: str
    arguments: Mapping[str, Value]
    rows: int = 1

    @property
    def wit(self) -> SqlStatement:
        return SqlStatement(self.name, named(self.arguments), self.rows)
