"""What one audit last read of one network, so that the next reading asks only for the rows that changed.

A node that joins or leaves changes every layer 3 network, by a few of its thousands of rows.
"""

import marshal
import zlib
from array import array
from typing import Any

from msgspec.structs import astuple

from nodeagent.ovn.views import Query
from nodeagent.sources.ovs.audit_rows import AuditedDatabase, mark, marks_of


class Answers:
    def __init__(self) -> None:
        self.marks = array("I")
        self._changed: set[int] = set()
        self._packed: dict[object, bytes] = {}  # some 50 bytes a row, which is a tenth of its objects

    @property
    def size(self) -> int:
        return sum(map(len, self._packed.values()))

    def note(self, changes: set[int] | None) -> bool:
        """Whether the changes touch these answers. None stands for any change."""
        if changes is None:
            self.forget_rows()
            return True
        touched = changes.intersection(self.marks) if changes else changes
        self._changed |= touched
        return bool(touched)

    def forget_rows(self) -> None:
        self._packed.clear()

    async def add(self, query: Query, database: AuditedDatabase, before: "Answers") -> dict[str, Any]:
        key = len(self._packed), query.row, repr(query.any_of), query.uuids is None
        rows = await before._brought_up_to_date(key, query, database)
        self.marks.extend(marks_of(query, rows))
        self._packed[key] = zlib.compress(marshal.dumps({uuid: astuple(row) for uuid, row in rows.items()}), 1)
        return rows

    async def _brought_up_to_date(self, key: object, query: Query, database: AuditedDatabase) -> dict[str, Any]:
        if key not in self._packed:
            return await database.read(query)
        known = marshal.loads(zlib.decompress(self._packed[key]))
        uuids = query.uuids
        if uuids is None:
            is_the_same = self._changed.isdisjoint(marks_of(query, known))
            uuids = tuple(known if is_the_same else await database.read(query, blank=True))
        table = query.row.table
        good = {
            uuid: query.row(*known[uuid]) for uuid in uuids if uuid in known and mark(table, uuid) not in self._changed
        }
        good |= await database.read(Query(query.row, uuids=tuple(uuid for uuid in uuids if uuid not in good)))
        return {uuid: good[uuid] for uuid in uuids if uuid in good}
