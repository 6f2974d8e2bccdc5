"""`make bench`: prints the table of docs/performance.md."""

import compileall
import sys
from pathlib import Path

import nodeagent
from benchmarks.node import footprint, log_flood, reaction
from lab.cluster import Lab

PARTS = {"reaction": reaction.measure, "flood": log_flood.measure, "footprint": footprint.measure}


def main(names: list[str]) -> None:
    if not set(names) <= PARTS.keys():
        sys.exit(f"The parts are: {', '.join(PARTS)}.")
    compileall.compile_dir(Path(nodeagent.__file__).parent, quiet=1)  # as in an installed copy
    print("| Measure | Result | Target | Met |\n|---|---|---|---|")
    for name in names or PARTS:
        with Lab(ipv4_prefix=20 if name == "footprint" else 23) as lab:
            if name != "footprint":
                footprint.add_pods(lab.node, footprint.USUAL_PODS)
            for figure in PARTS[name](lab):
                met = {True: "yes", False: "**no**", None: ""}[figure.met]
                print(f"| {figure.measure} | {figure.result} | {figure.target} | {met} |", flush=True)


main(sys.argv[1:])
