"""A machine made of namespaces: its own network, mounts, name and processes."""

import os
import shlex
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import psutil

from lab import programs, syscalls
from lab.errors import LabError

T = TypeVar("T")

PRIVATE_FOLDERS = ("/run", "/var/log", "/var/lib")
# The first process ends when its input closes, as it does however the lab's process dies. The kernel then ends
# all the others. Ignoring SIGCHLD reaps orphans.
_FIRST_PROCESS = f"""
for folder in {" ".join(PRIVATE_FOLDERS)}; do mount -n -t tmpfs -o mode=755 tmpfs $folder; done
mkdir -p /run/lab/etc /run/lab/work /var/log/lab
touch /run/lab/etc/hosts /run/lab/etc/resolv.conf
printf 'passwd: files\\ngroup: files\\nhosts: files dns\\n' > /run/lab/etc/nsswitch.conf
mount -n -t overlay -o lowerdir=/etc,upperdir=/run/lab/etc,workdir=/run/lab/work overlay /etc
mount -n -t sysfs sysfs /sys
ip link set lo up
echo ready
exec env --ignore-signal=CHLD cat
"""
_UNSHARE = ("unshare", "--net", "--mount", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child")


class Host:
    def __init__(self, name: str) -> None:
        self.name = name
        # Built from nothing: the user's KUBECONFIG, proxy or NODEAGENT_ settings are not this machine's.
        self.environment = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{programs.search_path()}",
            "HOME": "/run/lab",
            "LANG": "C.UTF-8",
        }
        self._processes: list[subprocess.Popen[str]] = []
        self._lock = threading.Lock()
        self._holder = subprocess.Popen(
            [*_UNSHARE, "sh", "-ec", _FIRST_PROCESS],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env=self.environment,
            start_new_session=True,
        )
        assert self._holder.stdout
        if not self._holder.stdout.readline():
            raise LabError(f"Cannot make the namespaces of {name}: {self._holder.communicate()[1].strip()}")
        self.pid = psutil.Process(self._holder.pid).children()[0].pid
        self.call(lambda: socket.sethostname(name))
        # Duplicate address detection would only delay IPv6, and rate limits turn refusals into timeouts.
        self.sysctl({"ipv6/conf/default/accept_dad": 0, "ipv4/icmp_ratemask": 0, "ipv6/icmp/ratelimit": 0})

    def close(self) -> None:
        assert self._holder.stdin
        self._holder.stdin.close()
        self._holder.stdin = None
        for process in self._processes:
            process.kill()
            process.wait()
        self._holder.communicate()

    def call(self, function: Callable[[], T]) -> T:
        """Call a function here. Sockets that it opens and processes that it starts stay here."""
        with ThreadPoolExecutor(max_workers=1) as thread:
            thread.submit(self._enter).result()
            return thread.submit(function).result()

    def _enter(self) -> None:
        # A thread may change its mount namespace only once it has a root folder of its own.
        syscalls.unshare(syscalls.CLONE_FS)
        for kind in ("net", "uts", "pid", "mnt"):
            with open(f"/proc/{self.pid}/ns/{kind}") as namespace:
                syscalls.setns(namespace.fileno())

    def popen(self, *command: object, env: Mapping[str, str] | None = None, **options: Any) -> subprocess.Popen[str]:
        """Start a program here. Its `pid` is the program's own, as the caller sees it. `env` adds variables."""
        arguments = [str(word) for word in command]
        options = {"stdin": subprocess.DEVNULL, "start_new_session": True, "cwd": os.getcwd(), **options}
        environment = {**self.environment, **(env or {})}
        process = self.call(lambda: subprocess.Popen(arguments, env=environment, text=True, **options))
        with self._lock:
            self._processes = [process, *(earlier for earlier in self._processes if earlier.poll() is None)]
        return process

    def run(
        self,
        *command: object,
        check: bool = True,
        stdin: str = "",
        env: Mapping[str, str] | None = None,
        timeout: float = 120,
    ) -> subprocess.CompletedProcess[str]:
        pipe = subprocess.PIPE
        description = f"{self.name}: {shlex.join(str(word) for word in command)[:300]}"
        with self.popen(*command, env=env, stdin=pipe, stdout=pipe, stderr=pipe) as process:
            try:
                output, errors = process.communicate(stdin, timeout)
            except subprocess.TimeoutExpired:
                raise LabError(f"{description} did not end in {timeout:g} s.") from None
            finally:
                process.kill()
        if check and process.returncode != 0:
            raise LabError(f"{description} ended with status {process.returncode}: {errors.strip()}")
        return subprocess.CompletedProcess(process.args, process.returncode, output, errors)

    def ip(self, *commands: str) -> None:
        self.run("ip", "-batch", "-", stdin="".join(f"{command}\n" for command in commands))

    def sysctl(self, settings: Mapping[str, object]) -> None:
        """Set entries under /proc/sys/net."""

        def write() -> None:
            for name, value in settings.items():
                Path("/proc/sys/net", name).write_text(str(value))

        self.call(write)

    def path(self, path: str) -> Path:
        """A file of this machine, as the caller can reach it. An absolute symlink on the way leads back out."""
        return Path(f"/proc/{self.pid}/root{path}")

    def write(self, path: str, text: str) -> None:
        self.path(path).parent.mkdir(parents=True, exist_ok=True)
        self.path(path).write_text(text)

    def write_hosts(self, entries: Iterable[tuple[object, str]]) -> None:
        lines = [f"{address} {name}\n" for address, name in [("127.0.0.1", "localhost"), *entries]]
        self.write("/etc/hosts", "".join(lines))
