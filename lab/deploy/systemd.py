"""A real systemd that shares a node's network and its Open vSwitch, OVN and pod log folders."""

import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil

from lab import programs
from lab.daemon import Daemon
from lab.deploy import podman
from lab.deploy.cgroup import CONFINED
from lab.host import Host
from lab.programs.base_system import ARCHIVE
from lab.programs.wheels import CHECKOUT

_SHARED = ("/etc/hosts", "/run/openvswitch", "/run/ovn", "/run/ovn-ic", "/var/log/openvswitch", "/var/log/pods")
# These would act on the real machine's kernel, or on the node's network.
_MASKED = ("systemd-sysctl", "systemd-binfmt", "systemd-modules-load", "systemd-networkd", "console-getty")
_ENVIRONMENT = ("PATH=/usr/local/bin:/usr/sbin:/usr/bin", "PIP_NO_INDEX=1", "PIP_FIND_LINKS=/wheels")
# conda-forge's build looks for its settings, and for podman, under its own prefix.
_LAUNCHERS = {
    "/usr/bin/podman": "CONTAINERS_CONF=/etc/containers/containers.conf exec /opt/podman/bin/podman",
    "/etc/systemd/system-generators/quadlet": "PODMAN=/usr/bin/podman exec /opt/podman/libexec/podman/quadlet",
}


def kernel_status(process: psutil.Process) -> dict[str, str]:
    fields = (line.partition(":") for line in Path(f"/proc/{process.pid}/status").read_text().splitlines())
    return {name: value.strip() for name, _, value in fields}


class Systemd:
    """Has the checkout at /src and the pinned wheels at /wheels, but not the kubelet's credentials.

    The node needs a `private_cgroup`, whose end is this machine's too.
    """

    ROOT = "/var/lib/machine"

    def __init__(self, node: Host) -> None:
        programs.require("containers", "base-system", "wheels", "quadlet")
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
        first = self.process("systemd")
        assert first, "systemd is not running"
        # nsenter runs on the node, where processes have other numbers.
        number = kernel_status(first)["NSpid"].split()[1]
        enter = ("nsenter", "--all", f"--target={number}", "--wdns=/src", "env", "-i", *_ENVIRONMENT)
        return self._node.run(*enter, *command, check=check, timeout=280)

    def show(self, unit: str, name: str) -> str:
        return self.run("systemctl", "show", "--value", f"--property={name}", unit).stdout.strip()

    def process(self, name: str) -> psutil.Process | None:
        """The machine's oldest process of that name."""
        for child in sorted(psutil.Process(self._nspawn.pid).children(recursive=True), key=lambda child: child.pid):
            with suppress(psutil.NoSuchProcess):
                if child.name() == name:
                    return child
        return None

    def install_podman(self, images: Path) -> None:
        """With Quadlet, and with the images of an archive already pulled."""
        podman.configure(self._node, Path("/opt/podman/bin"), self.ROOT)
        for path, command in _LAUNCHERS.items():
            self._node.write(self.ROOT + path, f'#!/bin/sh\n{command} "$@"\n')
            self.path(path).chmod(0o755)
        shutil.copyfile(images, self.path("/root/images.tar"))
        self.run("podman", "load", "--input=/root/images.tar")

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
        command += [f"--bind-ro={programs.folder('quadlet')}:/opt/podman"]
        # conda-forge's runc needs a newer libseccomp. Any runc filters a container's devices with a BPF program.
        command += [f"--bind-ro={unpacked}/usr/sbin/runc:/opt/podman/bin/runc", "--system-call-filter=bpf"]
        return command + [f"--bind-ro={path}" for path in _SHARED if self._node.path(path).exists()]

    def _has_booted(self) -> bool:
        if self.process("systemd") is None:
            return False
        return self.run("systemctl", "is-system-running", check=False).stdout.strip() in ("running", "degraded")
