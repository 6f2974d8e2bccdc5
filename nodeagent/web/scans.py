"""What `nodeagent audit` asks an agent."""

import re
from collections.abc import Mapping

import msgspec
from msgspec.structs import replace

from nodeagent.checks.ovnkube import ovnkube_state
from nodeagent.errors import InputError
from nodeagent.model.snapshot import Snapshot
from nodeagent.ovn.scan import MOST_BUCKETS_AT_ONCE, Details
from nodeagent.sources.ovs.scanner import Scanner

_USAGE = f"Ask for /audit?max_age=SECONDS, and for rows add buckets=N,N (at most {MOST_BUCKETS_AT_ONCE}) or flows=yes."
_BUCKETS = rf"[0-9]{{1,4}}(,[0-9]{{1,4}}){{0,{MOST_BUCKETS_AT_ONCE - 1}}}|"


async def answer_audit(scanner: Scanner, snapshot: Snapshot, query: Mapping[str, str]) -> bytes:
    """The digests, or else the rows that are asked for. Raises what `Scanner.scan` does."""
    max_age, buckets = query.get("max_age", "0"), query.get("buckets", "")
    is_sound = re.fullmatch(r"[0-9]{1,6}(\.[0-9]{1,6})?", max_age) and re.fullmatch(_BUCKETS, buckets)
    if not (is_sound and query.keys() <= {"max_age", "buckets", "flows"} and query.get("flows", "yes") == "yes"):
        raise InputError(_USAGE)
    found = await scanner.scan(snapshot.facts, float(max_age))
    if buckets or "flows" in query:
        rows = tuple(found.balancers(set(map(int, buckets.split(","))))) if buckets else ()
        return msgspec.json.encode(Details(rows, found.flows if "flows" in query else None))
    state = ovnkube_state(snapshot)
    excuse = f"ovnkube {state.words}" if state and state.is_planned else None
    return msgspec.json.encode(replace(found.summary, excuse=excuse))
