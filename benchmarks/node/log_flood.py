"""A flood of routine lines with one harmful line at its end."""

import signal
import statistics
import time
from collections.abc import Iterator
from datetime import UTC, datetime

from benchmarks.node.measuring import Figure, finding_stands, seconds_taken, start_agent, wait_until_every_check_passes
from lab.cluster import Lab
from lab.node import Node
from lab.node.ovs import VSWITCHD_LOG
from lab.waiting import wait_until

LINES = 3_000_000
_ROUTINE = (
    "connmgr|INFO|br-int<->unix#{n}: 14 flow_mods in the 2 s starting 10 s ago (9 adds, 5 deletes)",
    "bridge|INFO|bridge br-int: added interface {n:015x} on port {n}",
    "bridge|INFO|bridge br-int: deleted interface {n:015x} on port {n}",
    "connmgr|INFO|br-ex<->unix#{n}: 2 flow_mods in the last 0 s (2 adds)",
    "memory|INFO|handlers:2 idl-cells:{n} ports:250 revalidators:2 rules:9000 udpif keys:400",
)
_HARMFUL = (
    "ofproto_dpif_xlate(handler1)|WARN|over max translation depth 64 on bridge br-int while processing "
    "tcp,in_port=1,nw_src=10.128.2.2,nw_dst=10.128.0.9,tp_src=40000,tp_dst=8080"
)
_GREP_PATTERNS = "over max translation depth|over 4096 resubmit|could not open network|Unreasonably long|lost packet"


def _line(number: int, when: float, message: str) -> str:
    return f"{datetime.fromtimestamp(when, UTC):%FT%T.%f}"[:-3] + f"Z|{number:05d}|{message}\n"


def routine_lines(number: int, when: float) -> bytes:
    return "".join(_line(n, when, _ROUTINE[n % len(_ROUTINE)].format(n=n)) for n in range(number)).encode()


def harmful_line() -> bytes:
    return _line(1, time.time(), _HARMFUL).encode()


def clear_log(node: Node) -> None:
    node.path(VSWITCHD_LOG).write_bytes(b"")


def measure(lab: Lab) -> Iterator[Figure]:
    ours, greps, scrapes = zip(*(_flood(lab) for _ in range(3)), strict=True)
    speed, grep_speed = LINES / statistics.median(ours), LINES / statistics.median(greps)
    yield Figure("`grep -cE`, five patterns", f"{grep_speed / 1e6:.1f} million lines/s")
    result = f"{speed / 1e6:.1f} million lines/s, {speed / grep_speed:.2f} of grep's"
    yield Figure("Log flood", result, "0.25 of grep's", speed >= grep_speed / 4)
    yield Figure("`/metrics` during the flood", f"worst {max(scrapes) * 1000:.0f} ms", "100 ms", max(scrapes) < 0.1)


def _flood(lab: Lab) -> tuple[float, float, float]:
    """The agent's time, grep's time and the slowest scrape. The agent is stopped while the lines are written."""
    node, scrapes = lab.node, []
    clear_log(node)
    with start_agent(lab) as agent:
        wait_until_every_check_passes(agent)
        agent.process.send_signal(signal.SIGSTOP)
        with node.path(VSWITCHD_LOG).open("ab") as log:
            log.writelines([routine_lines(1000, time.time())] * (LINES // 1000))
            log.write(harmful_line())
        grep = seconds_taken(lambda: node.run("grep", "-cE", _GREP_PATTERNS, VSWITCHD_LOG))

        def scrape() -> bool:
            began = time.monotonic()
            stands = finding_stands(agent, "OVSTranslationLoop")
            scrapes.append(time.monotonic() - began)
            return stands

        agent.process.send_signal(signal.SIGCONT)
        ours = seconds_taken(lambda: wait_until(scrape, "the harmful line in /metrics", interval=0.03))
    clear_log(node)
    return ours, grep, max(scrapes)
