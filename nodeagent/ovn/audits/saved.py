"""Audits of saved databases, which cannot be read again a minute later."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from nodeagent.model.facts import Facts
from nodeagent.model.facts.audits import Audited, Difference
from nodeagent.ovn.audits.frame import Audit, Given, Reading, T, Untried
from nodeagent.ovn.audits.tally import Result, result, tally, turns
from nodeagent.ovn.rows import Row, reader
from nodeagent.ovn.views import SavedTables


class Saved(NamedTuple):
    tables: SavedTables
    # Of each row by its UUID; and of the last deletion from each table, or of a pod's port, by their names.
    changed_at: Mapping[str, float] = {}


def audit_saved(
    audits: Iterable[Audit],
    node: str,
    facts: Facts,
    databases: Mapping[str, Saved],
    is_recent: Callable[[float], bool] = lambda _: False,
) -> dict[str, Audited]:
    """Raises ValueError for rows that make no sense."""
    return tally(
        (audit, network, _run(audit, Given(node, network, facts), databases, is_recent))
        for audit, network in turns(tuple(audits), facts)
    )


def read_saved(reading: Reading[T], tables_with: Callable[[type[Row]], SavedTables]) -> tuple[T, set[str]]:
    """Its result, and the UUIDs and tables that it read."""
    rows: Any = None
    read = set[str]()
    try:
        while True:
            query = reading.send(rows)
            saved = query.select(tables_with(query.row))
            rows = {uuid: reader(query.row).read(row) for uuid, row in saved.items()}
            read.update(rows, [query.row.table])
    except StopIteration as end:
        return end.value, read


def _run(audit: Audit, given: Given, databases: Mapping[str, Saved], is_recent: Callable[[float], bool]) -> Result:
    try:
        found, read = read_saved(audit.compare(given), lambda row: databases[audit.rows[row]].tables)
    except Untried as why:
        return Result(untried=str(why))

    def has_lasted(difference: Difference) -> bool:
        if difference.pod_scheduled_at is not None and is_recent(difference.pod_scheduled_at):
            return False
        dated = [saved.changed_at for saved in databases.values()]
        return not any(is_recent(times[key]) for key in difference.rows or read for times in dated if key in times)

    return result(given.network, found, [has_lasted(difference) for difference in found.differences])
