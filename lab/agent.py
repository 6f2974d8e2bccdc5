"""The real daemon, running on a node of the lab."""

import re
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, Self

from lab import web
from lab.errors import LabError
from lab.host import Host
from lab.kernel.memory import confine
from lab.waiting import wait_until

Report = dict[str, Any]
CRASHED_CHECK = re.compile(r"The check \w+ crashed")


def reasons(report: Report) -> list[str]:
    return [finding["reason"] for finding in report["findings"]]


def check(report: Report, name: str) -> Any:
    return next(each for each in report["checks"] if each["name"] == name)


def unknown_checks(report: Report) -> list[str]:
    return [check["name"] for check in report["checks"] if check["status"] == "unknown"]


class Agent:
    """Entering starts `nodeagent run` and waits for plain HTTP on the loopback `port`, unless that is None."""

    def __init__(
        self, host: Host, arguments: tuple[object, ...], env: Mapping[str, str] | None, port: int | None
    ) -> None:
        self._host = host
        self._arguments = arguments
        self._env = env
        self._port = port
        self._output = tempfile.NamedTemporaryFile("a")  # noqa: SIM115 (read after the daemon ends)

    def __enter__(self) -> Self:
        self.process = self._host.popen(
            "nodeagent", "run", *self._arguments, env=self._env, stdout=self._output, stderr=self._output
        )
        confine(self.pid, "daemonset")
        try:
            if self._port is not None:
                wait_until(self._is_listening, "the agent to listen")
        except BaseException:
            self.process.kill()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        try:
            self.process.wait(30)
        except subprocess.TimeoutExpired:
            self.process.kill()
            raise LabError(f"The agent ignored SIGTERM for 30 s:\n{self.output}") from None
        if crash := CRASHED_CHECK.search(self.output):
            raise LabError(f"{crash[0]}:\n{self.output}")

    @property
    def pid(self) -> int:
        return self.process.pid

    @property
    def output(self) -> str:
        return Path(self._output.name).read_text()

    def get(self, path: str, headers: Mapping[str, str] | None = None) -> web.Response:
        return web.request(self._host, HTTPConnection("127.0.0.1", self._port, timeout=60), "GET", path, headers)

    def report(self) -> Report:
        return dict(self.get("/diagnose?format=json").json())

    def metrics(self) -> dict[str, float]:
        """Each series, written as on the page, such as `nodeagent_status{status="ok"}`, with its value."""
        samples = [line.rpartition(" ") for line in self.get("/metrics").text.splitlines() if not line.startswith("#")]
        return {series: float(value) for series, _, value in samples}

    def wait_for(self, predicate: Callable[[Report], object], timeout: float = 60) -> Report:
        """Return the first report that satisfies the predicate."""

        def satisfying() -> Report | None:
            report = self.report()
            return report if predicate(report) else None

        try:
            return wait_until(satisfying, "the agent's report to change", timeout, interval=0.2)
        except LabError as error:
            raise LabError(f"{error} It says:\n{self.get('/diagnose').text}\n{self.output[-2000:]}") from None

    def wait_until_informed(self) -> Report:
        """Wait until the node is healthy and every check could look, so that the agent will notice any change."""
        return self.wait_for(lambda report: report["status"] == "ok" and not unknown_checks(report))

    def wait_for_next_look(self) -> Report:
        now = self.report()["time"]
        return self.wait_for(lambda report: report["time"] != now)

    def _is_listening(self) -> bool:
        if self.process.poll() is not None:
            raise LabError(f"The agent ended with status {self.process.returncode}:\n{self.output}")
        try:
            self.get("/healthz")
        except ConnectionError:
            return False
        return True
