"""A long-running program that can be stopped, killed and frozen."""

import signal
import subprocess
from collections.abc import Callable, Sequence

from lab.container_log import ContainerLog
from lab.errors import LabError
from lab.host import Host
from lab.waiting import wait_until


class Daemon:
    def __init__(
        self,
        host: Host,
        name: str,
        command: Sequence[object],
        ready: Callable[[], bool],
        container_log: ContainerLog | None = None,
    ) -> None:
        self.name = name
        self._host = host
        self.command = command
        self.ready = ready
        self._container_log = container_log
        self._output = container_log.path if container_log else host.path(f"/var/log/lab/{name}.log")
        self._process: subprocess.Popen[str] | None = None

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def pid(self) -> int:
        assert self._process, f"{self.name} never started"
        return self._process.pid

    def launch(self) -> None:
        """Start without waiting."""
        if self.running:
            return
        if self._container_log:
            self._process = self._host.popen(*self.command, stderr=subprocess.PIPE)
            assert self._process.stderr
            self._container_log.follow(self._process.stderr)
        else:
            with self._output.open("a") as output:
                self._process = self._host.popen(*self.command, stdout=output, stderr=output)

    def start(self) -> None:
        self.launch()
        wait_until(self._is_ready, f"{self.name} to start on {self._host.name}", timeout=120)

    def stop(self) -> None:
        """Ask it to end, and wait until it has."""
        self._end(signal.SIGTERM)

    def kill(self) -> None:
        """End it as a crash would, leaving its files behind."""
        self._end(signal.SIGKILL)

    def restart(self) -> None:
        self.kill()
        self.start()

    def freeze(self) -> None:
        self._signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._signal(signal.SIGCONT)

    def _is_ready(self) -> bool:
        if not self.running:
            raise LabError(f"{self.name} ended on {self._host.name}:\n{self._output.read_text()[-2000:]}")
        return self.ready()

    def _signal(self, number: signal.Signals) -> None:
        if self._process:
            self._process.send_signal(number)

    def _end(self, number: signal.Signals) -> None:
        self._signal(number)
        self.thaw()
        wait_until(lambda: not self.running, f"{self.name} to end", timeout=90, interval=0.01)
