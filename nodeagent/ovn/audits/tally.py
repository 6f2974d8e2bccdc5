"""From each network's result to the one bounded fact of an audit."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from nodeagent.model.facts import Facts, OvnNetwork
from nodeagent.model.facts.audits import Audited, Difference
from nodeagent.ovn.audits.frame import THE_DEFAULT_NETWORK, Audit, Compared
from nodeagent.ovn.names import DEFAULT_NETWORK

MAX_DIFFERENCES = 32  # of one audit
MAX_UNTRIED = 8


class Result(NamedTuple):
    """Of one audit on one network."""

    compared: int = 0
    lasting: Sequence[Difference] = ()
    more: int = 0
    waiting: frozenset[str] = frozenset()
    untried: str | None = None


def turns(audits: Iterable[Audit], facts: Facts) -> Iterator[tuple[Audit, OvnNetwork]]:
    """The default network's come first."""
    networks = (THE_DEFAULT_NETWORK, *(facts.networks.value or ()))
    return ((audit, network) for network in networks for audit in audits if audit.on(network))


def result(network: OvnNetwork, found: Compared, have_lasted: Sequence[bool]) -> Result:
    """`have_lasted` has an answer for each difference."""
    pairs = list(zip(found.differences, have_lasted, strict=True))
    lasting = [replace(each, network=each.network or network.name, rows=()) for each, counts in pairs if counts]
    waiting = frozenset(each.reason for each, counts in pairs if not counts)
    return Result(found.number, _worst(lasting), max(len(lasting) - MAX_DIFFERENCES, 0), waiting)


def tally(results: Iterable[tuple[Audit, OvnNetwork, Result]]) -> dict[str, Audited]:
    by_audit: dict[str, dict[str, Result]] = {}
    for audit, network, found in results:
        by_audit.setdefault(audit.name, {})[network.name] = found
    return {name: _together(by_network) for name, by_network in by_audit.items()}


def _together(by_network: dict[str, Result]) -> Audited:
    results = by_network.values()
    lasting = [difference for each in results for difference in each.lasting]
    return Audited(
        compared=sum(each.compared for each in results),
        differences=_worst(lasting),
        more=sum(each.more for each in results) + max(len(lasting) - MAX_DIFFERENCES, 0),
        waiting=tuple(sorted({reason for each in results for reason in each.waiting})),
        untried=dict([(name, each.untried) for name, each in by_network.items() if each.untried][:MAX_UNTRIED]),
    )


def _worst(differences: list[Difference]) -> tuple[Difference, ...]:
    def order(each: Difference) -> tuple[bool, bool, str, str, str]:
        return each.network != DEFAULT_NETWORK, not each.is_total, each.network, each.subject, each.problem

    return tuple(sorted(differences, key=order)[:MAX_DIFFERENCES])
