"""The layouts of a must-gather and a sosreport: where their root is, and when they were collected."""

import re
from datetime import datetime
from typing import Final, Literal, NamedTuple

MUST_GATHER: Final = "must-gather"
SOSREPORT: Final = "sosreport"
Kind = Literal["must-gather", "sosreport"]

MUST_GATHER_TIMES = "timestamp"
SOSREPORT_TIMES = ("sos_commands/date/date_--utc", "sos_commands/systemd/timedatectl")
SOSREPORT_PROC_NET = r"proc/(?:\d+/|self/)?net"  # it is a link, and sos may keep the files where that leads

# People rename and repack these, so the root is told by what lies under it. The deepest match counts.
_UNDER_ROOT: dict[Kind, str] = {
    SOSREPORT: (
        r"(?:sos_(?:commands|strings|reports|logs)|var/(?:log|lib)|etc/(?:openvswitch|kubernetes)"
        rf"|proc/sys|{SOSREPORT_PROC_NET})/.+"
    ),
    MUST_GATHER: (
        r"(?:cluster-scoped-resources|host_service_logs|network_logs|pod_network_connectivity_check)/.+"
        r"|namespaces/(?P<namespace>[^/]+)/(?:(?:core|pods|discovery\.k8s\.io)/.+|(?P=namespace)\.yaml)"
        r"|nodes/[^/]+/[^/]+_logs_kubelet(?:\.gz)?|timestamp|gather\.logs"
    ),
}
_PATTERNS = [(kind, re.compile(f"(.*)/({names})", re.DOTALL)) for kind, names in _UNDER_ROOT.items()]
# Any folder can hold a var/log or a `timestamp`. These are there only if a collector made it.
_SIGNS = ("cluster-scoped-resources/", "host_service_logs/", "gather.logs", "sos_commands/")
NODE_OBJECT = re.compile(r"cluster-scoped-resources/core/nodes/([^/]+)\.yaml")
SOSREPORT_FOLDER = re.compile(r"sosreport-([^/]+?)(?:-\d{4,12})?-\d{4}-?\d\d-?\d\d[^/]*$")
_GO_TIME = re.compile(r"^(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d)(?:\.\d+)? ?([+-]\d\d:?\d\d)", re.MULTILINE)
_DATE = re.compile(r"\b([A-Z][a-z]{2}) +(\d\d?) (\d\d:\d\d:\d\d) UTC (\d{4})")
_TIMEDATECTL = re.compile(r"Universal time: \w+ (\d{4}-\d\d-\d\d \d\d:\d\d:\d\d) UTC")


class Location(NamedTuple):
    kind: Kind
    root: str
    name: str  # the path below the root

    @property
    def proves_an_archive(self) -> bool:
        return self.name.startswith(_SIGNS)


def locate(path: str) -> Location | None:
    """One path proves little: any folder may hold a var/log or a `timestamp`."""
    found = (Location(kind, match[1], match[2]) for kind, pattern in _PATTERNS if (match := pattern.fullmatch(path)))
    return max(found, key=lambda location: len(location.root), default=None)


def collection_times(text: str) -> list[float]:
    """The times in one of MUST_GATHER_TIMES or SOSREPORT_TIMES, earliest first."""
    stamps = [
        *((f"{time}{zone}", "%Y-%m-%d %H:%M:%S%z") for time, zone in _GO_TIME.findall(text)),
        *((f"{' '.join(parts)}Z", "%b %d %H:%M:%S %Y%z") for parts in _DATE.findall(text)),
        *((f"{time}Z", "%Y-%m-%d %H:%M:%S%z") for time in _TIMEDATECTL.findall(text)),
    ]
    return sorted(time for stamp, form in stamps if (time := _parsed(stamp, form)))


def _parsed(stamp: str, form: str) -> float | None:
    try:
        time = datetime.strptime(stamp, form)
    except ValueError:
        return None
    return time.timestamp() if 2000 < time.year < 3000 else None
