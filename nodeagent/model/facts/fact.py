"""The wrapper that gives every fact its age, or the reason why it is missing."""

from typing import Generic, TypeVar

from msgspec import Struct

T = TypeVar("T")

NOT_READ = "not read"


class Value(Struct, frozen=True, omit_defaults=True):
    """Base of all immutable records."""


class Fact(Value, Generic[T], frozen=True):
    """A value, or why there is none. With both, the value is the last known one and `problem` says why it is old."""

    value: T | None = None
    age: float = 0.0  # seconds since the value was last confirmed
    problem: str | None = None
    hint: str | None = None  # how to let the source look
    absent: bool = False  # the thing does not exist on this node, as opposed to being out of reach


def current(fact: Fact[T]) -> T | None:
    """Its value, unless that is only the last known one."""
    return fact.value if fact.problem is None else None
