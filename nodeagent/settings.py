"""The options that the sources and the daemon run with, and where the host's files are."""

import math
import os
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from nodeagent.model.readers import USUAL_NAMESPACE
from nodeagent.model.snapshot import NameOrigin

MAX_SYMLINKS = 40  # the kernel's own limit


@dataclass(frozen=True, kw_only=True)
class Settings:
    node_name: str
    name_origin: NameOrigin = "given"
    kubeconfig: Path | None = None
    api_server: str | None = None
    service_vips: tuple[str, ...] = ()
    host_root: Path = Path("/")
    ovs_log: Path | None = None
    ovs_run_dir: Path | None = None
    ovn_run_dir: Path | None = None
    interval: float = 5.0
    probe_timeout: float = 1.0
    log_window: float = 600.0
    pod_grace: float = 120.0
    state_dir: Path = Path("/var/lib/nodeagent")
    one_shot: bool = False  # sources look once and need not set up watches
    canary_namespace: str = USUAL_NAMESPACE
    peer_port: int = 9068  # where the other nodes' agents listen

    def host_path(self, path: str | PurePosixPath) -> Path:
        return under_root(self.host_root, path)


@dataclass(frozen=True, kw_only=True)
class WebSettings:
    listen_addresses: tuple[str, ...] = (":9068",)
    config_file: Path | None = None
    token_file: Path | None = None
    require_auth: bool = False
    reader_namespace: str | None = None  # no default: a tenant could make a namespace of that name


def under_root(root: Path, path: str | PurePosixPath) -> Path:
    """Where the host's `path` is when its root is mounted at `root`.

    Symlinks are followed here because an absolute one, such as /var/run, would lead out into our own root.
    """
    if root == Path("/"):
        return Path(path)
    resolved: list[str] = []
    remaining = list(reversed(PurePosixPath(path).parts))
    links_left = MAX_SYMLINKS
    while remaining:
        part = remaining.pop()
        if part.startswith("/"):
            resolved.clear()
        elif part == "..":
            del resolved[-1:]
        elif links_left and os.path.islink(link := root.joinpath(*resolved, part)):
            links_left -= 1
            remaining.extend(reversed(link.readlink().parts))
        else:
            resolved.append(part)
    return root.joinpath(*resolved)


def is_deleted(folder: Path) -> bool:
    """Only a mount can give a path to a folder that has no links left."""
    try:
        return folder.stat().st_nlink == 0
    except OSError:
        return False


def free_bytes(place: Path | int) -> float:
    """On the disk of a path or a descriptor. One with no size cannot fill."""
    disk = os.statvfs(place)
    return disk.f_bavail * disk.f_frsize if disk.f_blocks else math.inf
