"""`make bench`: prints the rows of docs/performance.md, and further ones."""

import argparse
import compileall
from collections.abc import Iterator
from pathlib import Path

import nodeagent
from benchmarks.node import footprint, load, log_flood, reaction, workstation
from benchmarks.node.measuring import HEADING, Figure
from lab.addresses import MP0
from lab.cluster import Lab
from lab.faults import FAULTS

_ON_ONE_NODE = {"reaction": reaction.measure, "flood": log_flood.measure}
_ON_SEVERAL_NODES = {
    "paths": reaction.measure_paths,
    "footprint": footprint.measure,
    "workstation": workstation.measure,
}
PARTS = (*_ON_ONE_NODE, *_ON_SEVERAL_NODES, "large")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--fault", action="append", default=[], choices=["all", *FAULTS], metavar="NAME")
    given = parser.parse_args()
    if not set(given.parts) <= set(PARTS):
        parser.error(f"The parts are: {', '.join(PARTS)}.")
    compileall.compile_dir(Path(nodeagent.__file__).parent, quiet=1)  # as in an installed copy
    print(HEADING)
    for name in given.parts or PARTS:
        for figure in load.measure(given.fault) if name == "large" else _measure(name):
            print(figure, flush=True)


def _measure(name: str) -> Iterator[Figure]:
    if name in _ON_SEVERAL_NODES:
        yield from _ON_SEVERAL_NODES[name]()
        return
    with Lab(canary=True) as lab:
        footprint.add_pods(lab.node, footprint.USUAL_PODS)
        # Or mp0 sends an IPv6 multicast when it comes up, and flooding that to so many patch ports is too much for OVS.
        lab.node.sysctl({f"ipv6/conf/{MP0}/disable_ipv6": 1})
        yield from _ON_ONE_NODE[name](lab)


main()
