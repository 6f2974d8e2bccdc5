"""A real systemd that shares a node's network and its Open vSwitch, OVN and pod log folders."""

import subprocess
from pathlib import Path

import psutil

from lab import programs
from lab.daemon import Daemon
from lab.deploy.cgroup import CONFINED
from lab.host import Host
from lab.programs.base_system import ARCHIVE
from lab.programs.wheels import CHECKOUT

_SHARED = ("/etc/hosts", "/run/openvswitch", "/run/ovn", "/run/ovn-ic", "/var/log/openvswitch", "/var/log/pods")
# These would act on the real machine's kernel, or on the node's network.
_MASKED = ("systemd-sysctl", "systemd-binfmt", "systemd-modules-load", "systemd-networkd", "console-getty")


class Systemd:
    """Has the checkout at /src and the pinned wheels at /wheels, but not the kubelet's credentials.

    The node needs a `private_cgroup`, whose end is this machine's too.
    """

    ROOT = "/var/lib/machine"

    def __init__(self, node: Host) -> None:
        programs.require("containers", "base-system", "wheels")
        self._node = node
        node.run("mkdir", self.ROOT)
        node.run("tar", "-xf", programs.folder("base-system") / ARCHIVE, "-C", self.ROOT)
        self.path("/etc/hostname").write_text(f"{node.name}\n")
        for unit in _MASKED:
            self.path(f"/etc/systemd/system/{unit}.service").symlink_to("/dev/null")
        self._nspawn = Daemon(node, "systemd-nspawn", self._boot_command(), self._has_booted)
        self._nspawn.start()

    def path(self, path: str) -> Path:
        return self._node.path(self.ROOT + path)

    def run(self, *command: object, check: bool = True) -> subprocess.CompletedProcess[str]:
        # nsenter runs on the node, where processes have other numbers.
        status = Path(f"/proc/{self._first_process()}/status").read_text()
        (numbers,) = (line.split() for line in status.splitlines() if line.startswith("NSpid:"))
        environment = (
            "env",
            "-i",
            "PATH=/usr/local/bin:/usr/sbin:/usr/bin",
            "PIP_NO_INDEX=1",
            "PIP_FIND_LINKS=/wheels",
        )
        return self._node.run("nsenter", "--all", f"--target={numbers[2]}", *environment, *command, check=check)

    def show(self, unit: str, name: str) -> str:
        return self.run("systemctl", "show", "--value", f"--property={name}", unit).stdout.strip()

    def _boot_command(self) -> list[object]:
        unpacked = programs.folder("containers") / "root"
        libraries = [*unpacked.glob("usr/lib/*-linux-*/systemd"), *unpacked.glob("**/lib/*-linux-*")]
        # nspawn takes the first process's control group for the root.
        command: list[object] = [*CONFINED, "unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
        command += ["env", f"LD_LIBRARY_PATH={':'.join(map(str, libraries))}"]
        command += [unpacked / "usr/bin/systemd-nspawn", "--quiet", "--boot", f"--directory={self.ROOT}"]
        command += ["--register=no", "--keep-unit", "--link-journal=no", "--console=pipe", "--resolv-conf=copy-host"]
        command += [f"--machine={self._node.name}", f"--bind-ro={CHECKOUT}:/src"]
        command += [f"--bind-ro={programs.folder('wheels')}:/wheels"]
        return command + [f"--bind-ro={path}" for path in _SHARED if self._node.path(path).exists()]

    def _first_process(self) -> int | None:
        try:
            children = psutil.Process(self._nspawn.pid).children(recursive=True)
            return next((child.pid for child in children if child.name() == "systemd"), None)
        except psutil.NoSuchProcess:
            return None

    def _has_booted(self) -> bool:
        if self._first_process() is None:
            return False
        return self.run("systemctl", "is-system-running", check=False).stdout.strip() in ("running", "degraded")
