"""The search for ovn-controller's last `Claiming` line for mp0, which can be months old."""

import asyncio
import gzip
import zlib
from contextlib import suppress
from itertools import islice
from pathlib import Path

from nodeagent.logs.lines import MAX_LINE
from nodeagent.logs.vlog import records
from nodeagent.model.facts import PortRecord
from nodeagent.sources.logs.digests import claim_in
from nodeagent.sources.logs.places import earlier_files

MAX_EARLIER_FILES = 10
_PIECE = 256 << 10


async def last_claim(log: Path, port: str) -> PortRecord | None:
    for path in (log, *islice(earlier_files(log), MAX_EARLIER_FILES)):
        with suppress(OSError, EOFError, zlib.error):
            if path.is_file() and (claim := await _last_in_file(path, port)):
                return claim
    return None


async def _last_in_file(path: Path, port: str) -> PortRecord | None:
    """Forwards, as gzip demands. The line is usually near the start, so backwards would read as much."""
    mark, claim = f"|{port}: Claiming ".encode(), None
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
        while piece := file.read(_PIECE) + file.readline(MAX_LINE):
            position = -1
            while (position := piece.find(mark, position + 1)) >= 0:
                line = piece[max(0, position - 100) : position].rpartition(b"\n")[2]
                line += piece[position : position + 600].partition(b"\n")[0]
                for record in records(line.decode(errors="replace")):
                    claim = claim_in(record, port) or claim
            await asyncio.sleep(0)
    return claim
