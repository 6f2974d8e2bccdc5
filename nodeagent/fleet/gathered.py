"""The folder that `gather` writes and `inspect` reads. Users store it: a new field goes last, with a default."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.structs import astuple

from nodeagent.fleet.conflicts import Conflict
from nodeagent.fleet.verdict import Verdict
from nodeagent.model.incidents import Time
from nodeagent.model.text import counted, listed, printable

FORMAT = 1
MANIFEST = "nodeagent-gather.json"
NODES = "nodeagent-nodes"
REPORT = "report.json"
TIMELINE = "history.txt"


class Versions(Struct, frozen=True):
    """None: that program has not answered since the agent started."""

    agent: str | None = None
    kernel: str | None = None
    ovs: str | None = None
    ovn: str | None = None


class GatheredNode(Struct, frozen=True):
    node: str
    versions: Versions | None = None
    incidents: int = 0
    problem: str | None = None  # why some or all of its files are missing
    detail: str | None = None
    verdict: Verdict | None = None  # by its public metrics, where it gave no report


class Manifest(Struct, frozen=True):
    format: int
    written_by: str
    time: Time
    nodes: tuple[GatheredNode, ...]
    conflicts: tuple[Conflict, ...] = ()
    notes: tuple[str, ...] = ()


def describe_versions(nodes: Iterable[GatheredNode]) -> Iterator[str]:
    alike = defaultdict(list)
    for node in nodes:
        if node.versions:
            alike[node.versions].append(node.node)
    for versions, names in alike.items():
        agent, kernel, ovs, ovn = (printable(version or "unknown", 80) for version in astuple(versions))
        where = f"{counted(len(names), 'node')} ({listed(names)})"
        yield printable(f"Kernel {kernel}, OVS {ovs}, OVN {ovn} and agent {agent} on {where}.")
