"""A node's saved databases, kept small until its Node and pods have been read too."""

import zlib
from collections.abc import Callable, Mapping

import msgspec

from nodeagent.inspection.ovsdb_file import NONSENSE, Database
from nodeagent.model.facts import Fact, Facts
from nodeagent.model.facts.audits import Audited
from nodeagent.ovn.audits import AUDITS
from nodeagent.ovn.audits.frame import columns
from nodeagent.ovn.audits.saved import Saved, audit_saved


def with_audited_columns(database: str, others: Mapping[str, set[str]]) -> dict[str, set[str]]:
    audited = columns(AUDITS, database)
    return {table: audited.get(table, set()) | others.get(table, set()) for table in {*audited, *others}}


def packed(database: Database, name: str) -> bytes:
    """As objects, the rows of a few hundred nodes would take gigabytes."""
    tables = {table: database.tables[table] for table in columns(AUDITS, name)}
    times = {uuid: database.changed_at[uuid] for rows in tables.values() for uuid in rows}
    return zlib.compress(msgspec.json.encode([tables, times | database.deleted_at]), 1)


def audit_node(
    node: str, facts: Facts, databases: Mapping[str, bytes], is_recent: Callable[[float], bool]
) -> Fact[dict[str, Audited]]:
    saved = {name: Saved(*msgspec.json.decode(zlib.decompress(rows))) for name, rows in databases.items()}
    try:
        return Fact(audit_saved(AUDITS, node, facts, saved, is_recent))
    except NONSENSE:
        return Fact(problem="the rows of OVN's databases make no sense")
