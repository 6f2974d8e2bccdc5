"""Fails if a target is missed. Time is judged by CPU, which other work on the machine changes least."""

import json
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import click

from benchmarks.inspect.enlarge import enlarge
from nodeagent.archive.limits import MIB

MOST_SECONDS, MOST_MIB = 10, 300
TIMES = 10
# A child's peak memory starts from its parent's, so a small process stands in between.
_MEASURER = """
import os, subprocess, sys
usage = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)[2]
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, file=sys.stderr)
"""


class Cost(NamedTuple):
    wall: float
    cpu: float
    mib: float
    statuses: Counter[str]


@click.command()
@click.argument("root", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--runs", type=click.IntRange(1), default=3, help="Of each measurement.")
def main(root: Path, runs: int) -> None:
    """ROOT is the folder of a must-gather from OpenShift 4.14 or later that holds `namespaces`."""
    with tempfile.TemporaryDirectory(prefix="nodeagent-bench-") as scratch:
        small_costs = _costs(root, Path(scratch), runs)
        large = Path(scratch, "must-gather")
        enlarge(root, large, TIMES)
        growth = _size(large) / _size(root)
        large_costs = _costs(large, Path(scratch), runs)
    missed = False
    for form, small in small_costs.items():
        if large_costs[form].statuses != {status: TIMES * count for status, count in small.statuses.items()}:
            sys.exit("The copies of the nodes were not judged like the originals, so the figures do not compare.")
        slowdown = large_costs[form].cpu / small.cpu
        print(f"{form}: {growth:.1f} times the data takes {slowdown:.1f} times the CPU")
        missed |= small.cpu > MOST_SECONDS or small.mib > MOST_MIB or slowdown > growth
    if missed:
        sys.exit(f"Missed: {MOST_SECONDS} s and {MOST_MIB} MiB, and time that grows no faster than the data.")


def _size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def _costs(folder: Path, scratch: Path, times: int) -> dict[str, Cost]:
    packed = scratch / "must-gather.tar.gz"
    costs = {}
    for form, path in (("folder", folder), ("tar.gz", packed)):
        if path == packed:
            with tarfile.open(packed, "w:gz", compresslevel=1, dereference=True) as tar:
                tar.add(folder, "must-gather")
        runs = [_run(path) for _ in range(times)]
        wall, cpu, mib = zip(*(run[:3] for run in runs), strict=True)
        cost = costs[form] = Cost(statistics.median(wall), statistics.median(cpu), max(mib), runs[0].statuses)
        verdicts = ", ".join(f"{count} {status}" for status, count in cost.statuses.items())
        figures = f"{cost.wall:.1f} s, {cost.cpu:.1f} s of CPU, {cost.mib:.0f} MiB at peak"
        print(f"{_size(folder) // MIB} MiB as a {form} ({verdicts}): {figures}", flush=True)
    return costs


def _run(path: Path) -> Cost:
    command = [sys.executable, "-c", _MEASURER, sys.executable, "-m", "nodeagent", "inspect", "-o", "json", str(path)]
    started = time.monotonic()
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    wall = time.monotonic() - started
    if not result.stdout:
        sys.exit(result.stderr)
    cpu, mib = map(float, result.stderr.split()[-2:])
    return Cost(wall, cpu, mib, Counter(node["status"] for node in json.loads(result.stdout)["nodes"]))


if __name__ == "__main__":
    main()
