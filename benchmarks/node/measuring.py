"""What the measurements share."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import psutil

from lab.agent import Agent
from lab.cluster import Lab
from lab.waiting import wait_until

HEADING = "| Measure | Result | Target | Met |\n|---|---|---|---|"


class Figure(NamedTuple):
    measure: str
    result: str
    target: str = ""
    met: bool | None = None

    def __str__(self) -> str:
        """As a row under `HEADING`."""
        met = {True: "yes", False: "**no**", None: ""}[self.met]
        return f"| {self.measure} | {self.result} | {self.target} | {met} |"


def start_agent(lab: Lab) -> Agent:
    """Default settings, and the DaemonSet's rights, so that every check is on."""
    return lab.node.agent("--kubeconfig", lab.agent_kubeconfig)


def wait_until_every_check_passes(agent: Agent) -> None:
    """But for those that do not apply, such as the tunnels' on a single node."""
    agent.wait_for(lambda report: all(check["status"] in ("ok", "skipped") for check in report["checks"]), timeout=120)


def cpu_seconds(pid: int) -> float:
    """Of all the process's threads, to the nanosecond: /proc counts in ticks of 10 ms."""
    return time.clock_gettime(~pid << 3 | 2)


def resident_mib(pid: int) -> float:
    return psutil.Process(pid).memory_info().rss / (1 << 20)


def seconds_taken(action: Callable[[], object]) -> float:
    began = time.monotonic()
    action()
    return time.monotonic() - began


def finding_stands(agent: Agent, reason: str) -> bool:
    return f'nodeagent_finding_severity{{reason="{reason}"}}' in agent.get("/metrics").text


def wait_for_finding(agent: Agent, reason: str, interval: float = 0.002) -> None:
    wait_until(lambda: finding_stands(agent, reason), f"{reason} in /metrics", interval=interval)


def all_under(limit: float, measure: str, samples: list[float]) -> Figure:
    return Figure(measure, spread(samples), f"{limit} s", max(samples) < limit)


def spread(samples: Sequence[float]) -> str:
    middle, worst = statistics.median(samples), max(samples)
    if worst < 1:
        return f"median {middle * 1000:.0f} ms, worst {worst * 1000:.0f} ms, {len(samples)} trials"
    return f"median {middle:.2f} s, worst {worst:.2f} s, {len(samples)} trials"
