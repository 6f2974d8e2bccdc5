"""What limits a verdict from an archive."""

from collections.abc import Iterator, Sequence

from nodeagent.inspection.contents import Contents
from nodeagent.inspection.nodes import ArchivedNode
from nodeagent.model.snapshot import Thresholds
from nodeagent.model.text import counted, duration, listed, printable

MOST_DAMAGE = 10

_NO_TRAFFIC = "An archive cannot tell whether traffic passes, whether a daemon is frozen, or what has changed."
_MUST_GATHER = (
    "A must-gather cannot tell a node's links, routes, sysctls or OVS ports, and lacks users' pods and the workers' "
    "OVS logs. For those of a node, add its sosreport."
)
_OBFUSCATED = (
    "The archive is obfuscated, as by must-gather-clean or `sos clean`. So its subnets, addresses, routes and OVN "
    "databases were not judged. For those, run this command on the original."
)
_SOSREPORT = "A sosreport cannot tell the state of the Node or of its pods. For those, add a must-gather."


def notes_on(contents: Contents, nodes: Sequence[ArchivedNode]) -> Iterator[str]:
    if any(node.is_obfuscated for node in nodes):
        yield _OBFUSCATED
    yield from _damage(contents)
    if not nodes:
        return
    yield from _times(contents, nodes)
    if tried := [node.name for node in nodes if node.must_gather and node.name in node.must_gather.failures_to_vip]:
        yield printable(f"On {listed(tried)}, OpenShift's network-check-source pod stands in for the canary.")
    if any(node.must_gather and node.must_gather.other_network for node in nodes):
        return
    if any(node.sosreport is None for node in nodes):
        yield _MUST_GATHER
    if any(node.must_gather is None for node in nodes):
        yield _SOSREPORT
    yield _NO_TRAFFIC


def _damage(contents: Contents) -> Iterator[str]:
    for path, problem in contents.damage[:MOST_DAMAGE]:
        yield printable(f"Could not read all of {path if len(path) < 350 else '...' + path[-350:]}: {problem}.")
    if contents.damaged > MOST_DAMAGE:
        yield f"Could not read all of {counted(contents.damaged - MOST_DAMAGE, 'more file')}."
    if contents.may_lack_nodes:
        yield "The part that could not be read may hold more nodes, or more evidence."


def _times(contents: Contents, nodes: Sequence[ArchivedNode]) -> Iterator[str]:
    used = dict.fromkeys(archive for node in nodes for archive in node.archives)
    if undated := [archive.root for archive in used if not archive.times]:
        yield printable(f"The time of collection is not recorded in {listed(undated)}.")
    names = {node.name for node in nodes}
    others = [each.root for each in contents.must_gathers if each not in used and names & {*each.node_names}]
    others += [each.root for each in contents.sosreports if each not in used and each.node_name in names]
    if others:
        yield printable(f"Not used, as a later or fuller archive has the same nodes: {listed(others)}.")
    gaps = {
        node.name: abs(node.must_gather.ended_at - node.sosreport.ended_at)
        for node in nodes
        if node.must_gather and node.sosreport and node.must_gather.ended_at and node.sosreport.ended_at
    }
    if apart := sorted(name for name, gap in gaps.items() if gap > Thresholds().log_window):
        yield printable(
            f"The must-gather and the sosreport of {listed(apart)} were collected up to {duration(max(gaps.values()))} "
            "apart. Where they disagree, the node may have changed in between."
        )
