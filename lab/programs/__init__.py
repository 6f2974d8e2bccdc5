"""The real programs that the lab runs, kept in the user's cache. Fetching them installs and starts nothing."""

import fcntl
import hashlib
import os
import shutil
from pathlib import Path
from typing import Protocol

from lab.errors import LabError
from lab.programs.base_system import BaseSystem
from lab.programs.conda import CondaPackages
from lab.programs.debian import DebianKernel, DebianPackages
from lab.programs.wheels import Wheels


class Packages(Protocol):
    def unpack(self, folder: Path) -> None:
        """Fill the folder, leaving the programs in its `bin`. They must still run after the folder is renamed."""


# To add a group, add a line. A changed line is fetched anew.
GROUPS: dict[str, Packages] = {
    "ovn": DebianPackages(("openvswitch-switch", "openvswitch-common", "ovn-central", "ovn-host", "ovn-common")),
    "network-tools": DebianPackages(("ethtool", "nftables", "iproute2", "iputils-ping")),
    "dns": DebianPackages(("dnsmasq-base",)),
    "kubernetes": CondaPackages(("kubernetes-server==1.34.3", "kubernetes-client==1.34.3", "etcd==3.4.16")),
    "prometheus": DebianPackages(("prometheus",)),
    "alertmanager": DebianPackages(("prometheus-alertmanager",)),
    "faketime": DebianPackages(("libfaketime",)),
    "node-exporter": DebianPackages(("prometheus-node-exporter",)),
    "blackbox-exporter": DebianPackages(("prometheus-blackbox-exporter",)),
    "wheels": Wheels("requirements.txt", "requirements-build.txt"),
    "base-system": BaseSystem("bookworm", ("python3", "python3-venv", "systemd", "dbus")),
    "containers": DebianPackages(("podman", "conmon", "containerd", "runc", "systemd-container", "libsystemd-shared")),
    "qemu": DebianPackages(("qemu-system-x86", "qemu-system-common", "qemu-system-data", "seabios")),
    "kernel": DebianKernel(),
    # Debian 12's podman is older than Quadlet.
    "quadlet": CondaPackages(("podman==5.8.2",)),
}
LAB_GROUPS = ("ovn", "network-tools", "dns", "kubernetes")


def cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "nodeagent-lab"


def folder(group: str) -> Path:
    digest = hashlib.sha256(repr(GROUPS[group]).encode()).hexdigest()
    return cache() / f"{group}-{digest[:8]}"


def fetch(group: str) -> None:
    """A group's folder appears whole or not at all, and one process at a time fills it."""
    cache().mkdir(parents=True, exist_ok=True)
    with (cache() / f"{group}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if folder(group).exists():
            return
        partial = cache() / f"{group}.partial"
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
        GROUPS[group].unpack(partial)
        partial.rename(folder(group))


def require(*groups: str) -> None:
    missing = " ".join(group for group in groups if not folder(group).exists())
    if missing:
        raise LabError(f"Programs are missing. With the network at hand, run: python -m lab.programs {missing}")


def search_path() -> str:
    """A PATH with every fetched group ahead of the machine's own programs."""
    fetched = [str(folder(group) / "bin") for group in GROUPS if folder(group).exists()]
    return os.pathsep.join([*fetched, os.environ.get("PATH", os.defpath), "/usr/sbin", "/sbin"])


def find(program: str) -> Path:
    found = shutil.which(program, path=search_path())
    if found is None:
        raise LabError(f"{program} is missing. Install it, or fetch its group: see python -m lab.programs --help")
    return Path(found)
