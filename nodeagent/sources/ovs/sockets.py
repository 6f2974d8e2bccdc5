"""Where the sockets of OVS and OVN are."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from nodeagent.settings import Settings
from nodeagent.sources.ovs.rpc import Connection

# A daemon that crashes leaves its control socket behind, and the next one makes another.
MAX_TRIED_IN_A_FOLDER = 8

_SWITCH_DATABASE = r"db\.sock"
_VSWITCHD = r"ovs-vswitchd(\.\d+)?\.ctl"
_CONTROLLER = r"ovn-controller(\.\d+)?\.ctl"
_SOUTHBOUND = r"ovnsb_db\.sock"
_NORTHBOUND = r"ovnnb_db\.sock"
ANY = "|".join((_SWITCH_DATABASE, _VSWITCHD, _CONTROLLER, _SOUTHBOUND))


def ovs_folders(settings: Settings) -> list[Path]:
    return [settings.ovs_run_dir] if settings.ovs_run_dir else _usual(settings, "openvswitch")


def ovn_folders(settings: Settings) -> list[Path]:
    """OpenShift uses ovn-ic from 4.14 and ovn before. Upstream mounts OVS's folder in their place."""
    if settings.ovn_run_dir:
        return [settings.ovn_run_dir]
    return [*_usual(settings, "ovn-ic"), *_usual(settings, "ovn"), *ovs_folders(settings)]


def _usual(settings: Settings, name: str) -> list[Path]:
    """A container may have the folder mounted under either name of /run."""
    return list(dict.fromkeys(settings.host_path(f"{run}/{name}") for run in ("/run", "/var/run")))


class Place(NamedTuple):
    folders: Callable[[Settings], list[Path]]
    option: str
    name: str  # a pattern
    siblings: str  # sockets that show that this one should be there too

    def connect(self, settings: Settings, limit: int | None = None) -> Connection:
        """For a caller that closes it when it has read. Raises OSError."""
        problem = OSError(f"it has no socket in the usual places. If it is elsewhere, give {self.option}")
        for path in (path for folder in self.folders(settings) for path in find(folder, self.name)):
            try:
                return Connection(path, limit=limit)
            except (ConnectionRefusedError, FileNotFoundError):
                problem = OSError("it is not running")
        raise problem


VSWITCHD = Place(ovs_folders, "--ovs-run-dir", _VSWITCHD, _SWITCH_DATABASE)
SWITCH_DATABASE = Place(ovs_folders, "--ovs-run-dir", _SWITCH_DATABASE, _VSWITCHD)
# OVS's sockets are no siblings of OVN's, whose folder may just not be mounted.
CONTROLLER = Place(ovn_folders, "--ovn-run-dir", _CONTROLLER, _SOUTHBOUND)
# A daemon that is stopped removes its socket.
NORTHD = Place(ovn_folders, "--ovn-run-dir", r"ovn-northd(\.\d+)?\.ctl", _NORTHBOUND)
NORTHBOUND = Place(ovn_folders, "--ovn-run-dir", _NORTHBOUND, _SOUTHBOUND)
SOUTHBOUND = Place(ovn_folders, "--ovn-run-dir", _SOUTHBOUND, _NORTHBOUND)


def find(folder: Path, pattern: str) -> list[Path]:
    """The newest first. Raises OSError if the folder is there but cannot be read."""
    found = []
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
        for entry in entries:
            if re.fullmatch(pattern, entry.name):
                with suppress(FileNotFoundError):
                    found.append((entry.stat().st_mtime, folder / entry.name))
    return [path for _, path in sorted(found, reverse=True)[:MAX_TRIED_IN_A_FOLDER]]
