"""Turns Python's values into the host's `value`, and back."""

from collections.abc import Mapping

from wit_world.imports import types

type Value = None | bool | int | str | list[str]
"""What the host can compare, show or bind. `None` is "looked for, and not there", and NULL."""


def to_wit(value: Value) -> types.Value:
    match value:
        case None:
            return types.Value_Nothing()
        case bool():
            return types.Value_Flag(value)
        case int():
            return types.Value_Integer(value)
        case str():
            return types.Value_Text(value)
        case list() if all(isinstance(item, str) for item in value):
            return types.Value_Texts(value)
    raise TypeError(f"{value!r} is not None, a bool, an int, a str or a list of str")


def from_wit(value: types.Value) -> Value:
    return None if isinstance(value, types.Value_Nothing) else value.value


def named(values: Mapping[str, Value]) -> list[types.NamedValue]:
    return [types.NamedValue(name, to_wit(value)) for name, value in values.items()]
