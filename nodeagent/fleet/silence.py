"""What the other agents say of a node whose own agent gave no answer."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from nodeagent.fleet.verdict import Verdict
from nodeagent.model.text import listed, printable

_FAILURES = {
    "underlay": "no answer from it on the machine network",
    "tunnel": "an answer on the machine network, but none through the tunnel",
    "tcp": "an answer to pings through the tunnel, but none to TCP",
    "loss": "only some of its answers through the tunnel",
    "full_size": "an answer to small pings, but none to full-size ones, so look at the MTU of its port",
}


def with_word_of_peers(verdicts: Sequence[Verdict]) -> list[Verdict]:
    """It stays `unknown`, as a node that reboots looks the same. No complaint proves nothing: few peers ask it."""
    reporters: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for verdict in verdicts:
        for unreached in verdict.unreached_peers:
            reporters[unreached.peer][unreached.path].append(verdict.node)

    def told(verdict: Verdict) -> Verdict:
        if verdict.node_status or verdict.status != "unknown" or verdict.node not in reporters:
            return verdict
        said = [
            f"{listed(sorted(names))} got {_FAILURES.get(path, f'no answer from it ({path})')}"
            for path, names in sorted(reporters[verdict.node].items())
        ]
        return replace(verdict, silent=True, peers_say=printable("; ".join(said)))

    return list(map(told, verdicts))
