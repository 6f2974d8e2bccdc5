"""What an audit is: a function that asks for rows, and reduces them to a count and differences."""

from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from nodeagent.model.facts import Fact, Facts, OvnNetwork
from nodeagent.model.facts.audits import Difference
from nodeagent.model.facts.fact import current
from nodeagent.ovn.names import DEFAULT_NETWORK, Names
from nodeagent.ovn.rows import R, Row, reader
from nodeagent.ovn.tables import NORTHBOUND, SOUTHBOUND, Holder
from nodeagent.ovn.views import MAX_UUIDS, Condition, Query, named

T = TypeVar("T")
H = TypeVar("H", bound=Holder)

THE_DEFAULT_NETWORK = OvnNetwork(DEFAULT_NETWORK, "layer3", "primary")

# It yields a query, and is sent the rows by UUID: from a server, or from a saved database.
Reading = Generator[Query, dict[str, Any], T]


class Untried(Exception):
    """Ends an audit of one network with no verdict, as for a layout that it does not know. The message says why."""


class Given(NamedTuple):
    node: str
    network: OvnNetwork
    facts: Facts  # an audit may use only those that it declares

    @property
    def names(self) -> Names:
        return Names(self.node, self.network.name)


class Compared(NamedTuple):
    number: int = 0  # of pods, peers or routes
    differences: Sequence[Difference] = ()


Compare = Callable[[Given], Reading[Compared]]


@dataclass(frozen=True, eq=False)
class Audit:
    compare: Compare
    rows: dict[type[Row], str]  # each with its database
    facts: tuple[str, ...]
    on: Callable[[OvnNetwork], bool]

    @property
    def name(self) -> str:
        return self.compare.__name__


def audit(
    *,
    north: Iterable[type[Row]] = (),
    south: Iterable[type[Row]] = (),
    facts: tuple[str, ...] = (),
    on: Callable[[OvnNetwork], bool] = lambda network: network is THE_DEFAULT_NETWORK,
) -> Callable[[Compare], Audit]:
    """It is run for each network that `on` accepts, and again when a row that it read, or one of its `facts`, changes.

    `north` and `south` are the row types that it asks for. A condition may name only a column of the row's type.
    """
    rows = dict.fromkeys(north, NORTHBOUND) | dict.fromkeys(south, SOUTHBOUND)
    return lambda compare: Audit(compare, rows, facts, on)


def select(row: type[R], *any_of: Condition) -> Reading[dict[str, R]]:
    """The server goes through the whole table once for each condition."""
    return (yield Query(row, any_of))


def held(row: type[R], uuids: Iterable[str]) -> Reading[dict[str, R]]:
    query = Query(row, uuids=tuple(uuids))
    if not query.is_whole:  # a part would prove no row missing
        raise Untried(f"it has over {MAX_UUIDS} rows of {row.table}")
    return (yield query)


def holder(row: type[H], name: str, network: OvnNetwork) -> Reading[H | None]:
    """A router or a switch. Two networks' names can give the same prefix."""
    found = yield from select(row, *named([name]))
    return next((each for each in found.values() if each.network == network.name), None)


def needed(fact: Fact[T], what: str) -> T:
    if (value := current(fact)) is None:
        raise Untried(f"{what} is not known")
    return value


def columns(audits: Iterable[Audit], database: str) -> dict[str, set[str]]:
    """By table, all that they read of it."""
    wanted: dict[str, set[str]] = {}
    for row in (row for each in audits for row, home in each.rows.items() if home == database):
        wanted.setdefault(row.table, set()).update(reader(row).columns)
    return wanted
