"""An agent under test, and what can be seen of it from outside."""

import json
import re
import resource
import signal
import threading
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from lab import programs
from lab.agent import Agent
from lab.errors import LabError
from lab.node import Node
from lab.waiting import wait_until

# Short, so that a round is short, and so that whatever a look leaks adds up sooner.
_PACE = ("--interval=1s", "--log-window=8s")


class Verdict(NamedTuple):
    status: str
    reasons: list[str]  # warnings and worse
    unknown_checks: list[str]


class Vitals(NamedTuple):
    descriptors: int
    tasks: int
    threads: int
    resident_mib: float
    peak_mib: float


class Subject:
    def __init__(self, node: Node, name: str, port: int, folder: Path, state_folder: str, *arguments: object) -> None:
        self.name = name
        self.port = port
        self.state_folder = state_folder
        self.state_file = node.path(f"{state_folder}/state.json")
        self.lock = threading.Lock()  # held while it is dead or starved on purpose
        self.agent: Agent
        self._node = node
        self._arguments = (*_PACE, f"--web.listen-address=:{port}", f"--state-dir={state_folder}", *arguments)
        self._answer_file = folder / f"{name}.answer"
        self._clock_file = folder / f"{name}.clock"
        self.set_clock(0)

    def start(self) -> None:
        (libfaketime,) = programs.folder("faketime").glob("root/usr/lib/*/faketime/libfaketimeMT.so.1")
        environment = {
            "PYTHONPATH": str(Path(__file__).with_name("preload")),
            "SOAK_ANSWER_FILE": str(self._answer_file),
            "LD_PRELOAD": str(libfaketime),
            "FAKETIME_TIMESTAMP_FILE": str(self._clock_file),
            "FAKETIME_CACHE_DURATION": "1",
            "FAKETIME_DISABLE_SHM": "1",
            "FAKETIME_FORCE_MONOTONIC_FIX": "0",  # it would make threads spin while they wait for the GIL
            # Setting a real clock moves neither of these.
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "NO_FAKE_STAT": "1",
        }
        self.agent = self._node.agent(*self._arguments, env=environment, port=self.port).__enter__()

    def stop(self) -> None:
        self.agent.__exit__()

    def die_at_byte(self, size: int) -> None:
        """End the agent, with no chance to clean up, when it next writes a file past this size."""
        self._ask(signal.SIGUSR2)
        resource.prlimit(self.agent.pid, resource.RLIMIT_CORE, (0, 0))
        resource.prlimit(self.agent.pid, resource.RLIMIT_FSIZE, (size, size))

    def set_clock(self, offset: int) -> None:
        replace_file(self._clock_file, f"{offset:+}\n")

    def clock(self) -> float:
        return self.agent.metrics()["nodeagent_last_run_timestamp_seconds"]

    def verdict(self) -> Verdict:
        """From /metrics. Asking /diagnose would make it look again, and so hide a watch that has gone deaf."""
        raised = "\n".join(series for series, value in self.agent.metrics().items() if value > 0)
        return Verdict(
            re.findall(r'nodeagent_status\{status="(\w+)"', raised)[0],
            re.findall(r'nodeagent_finding_severity\{reason="(\w+)"', raised),
            re.findall(r'nodeagent_check_status\{check="(\w+)",status="unknown"', raised),
        )

    def history(self) -> list[Any]:
        return list(self.agent.get("/history?format=json").json()["history"])

    def changes(self) -> Counter[tuple[str, str]]:
        """How often each warning or worse has appeared, and cleared."""
        counts = Counter[tuple[str, str]]()
        for entry in self.history():
            if entry["severity"] in ("warning", "critical"):
                counts[entry["reason"], entry["change"]] += entry.get("count", 1)
        return counts

    def stored_history(self) -> list[Any]:
        """Raises LabError unless the state file is whole, with the Node in it."""
        try:
            state = json.loads(self.state_file.read_bytes())
            state["node"]["value"]["node"]["uid"]
            return list(state["memory"].get("history", []))
        except (OSError, ValueError, KeyError) as error:
            raise LabError(f"The {self.name} agent has lost its stored state: {error!r}") from None

    def vitals(self) -> Vitals:
        tasks = int(self._ask(signal.SIGUSR1))
        process, status = psutil.Process(self.agent.pid), Path(f"/proc/{self.agent.pid}/status").read_text()
        resident, peak = (int(re.findall(rf"{field}:\s+(\d+) kB", status)[0]) / 1024 for field in ("VmRSS", "VmHWM"))
        return Vitals(process.num_fds(), tasks, process.num_threads(), resident, peak)

    def _ask(self, question: signal.Signals) -> str:
        """See preload/sitecustomize.py."""
        self._answer_file.write_text("")
        self.agent.process.send_signal(question)
        return wait_until(self._answer_file.read_text, f"the {self.name} agent to take {question.name}")


def replace_file(path: Path, text: str) -> None:
    partial = path.with_suffix(".partial")
    partial.write_text(text)
    partial.replace(path)
