"""What the path of a saved file tells of it."""

import re
from typing import NamedTuple

from nodeagent.logs import writers

_ROTATION = re.compile(r"(?:(?:(?<=\.log)|(?<=messages)|(?<=syslog))[.-](?:\d[\w.-]{0,40})|\.(?:gz|xz|bz2))$")
_POD_LOGS = (
    # As `oc adm inspect` saves them. It repeats the container's name.
    re.compile(
        r"(?P<log>(?:.*/)?namespaces/(?P<namespace>[^/]+)/pods/(?P<pod>[^/]+)/(?P<container>[^/]+))"
        r"(?:/[^/]+)?/logs/(?:rotated/)?(?P<run>[^/.]+)(?:\.insecure)?\.log[^/]*"
    ),
    # As the kubelet keeps them.
    re.compile(
        r"(?P<log>(?:.*/)?pods/(?P<namespace>[^/_]+)_(?P<pod>[^/_]+)_[^/]+/(?P<container>[^/]+))"
        r"/(?P<run>[0-9]{1,9})\.log[^/]*"
    ),
)
# A name that a person chose, such as northd-is-dead.txt, is no more than a hint.
_AS_ITS_WRITER_NAMES_IT = re.compile(
    r"(?:^|\.)(?:ovs-vswitchd|ovsdb-server(?:-[ns]b)?|ovn-controller|ovn-northd|ovnkube(?:-master|-controller[a-z-]{0,10})?)"
    r"(?:_service)?\.log"
)
_OF_NODE = re.compile(r"(?:^|/)nodes/([^/]+)/(?:[^/]+_logs_kubelet|dmesg)[^/]*$")
_LOG = re.compile(r"\.(?:log|txt)\b[^/]*$|/var/log/|(?:_logs_|journalctl|dmesg)[^/]*$")
_HOST_JOURNAL = re.compile(r"(?:_logs_kubelet|journalctl[^/]*(?:kubelet|crio|openvswitch|microshift)|/dmesg)[^/]*$")
_NETWORK_FOLDER = re.compile(
    r"(?:ovn-kubernetes(?:/pods(?:/[^/]+)*)?|/host_service_logs|/var/log/(?:openvswitch|ovn))$"
)
# Objects, which quote errors long after them, and what the collectors logged of their own work.
_NO_EVIDENCE = re.compile(
    r"(?:^|/)(?:(?:cluster-scoped-resources|pod_network_connectivity_check|insights-data/insights-operator|sos_logs"
    r"|sos_reports|namespaces/openshift-must-gather-[^/]+|sosreport-[^/]+/(?:proc|sys))/"
    r"|namespaces/[^/]+/[^/]+/[^/]+\.yaml$|nodes/[^/]+/sysinfo\.|network_logs/ovnk_database_store"
    r"|(?:must-)?gather\.logs$|event-filter\.html$)"
)
PREVIOUS, CURRENT = -2, -1


class Place(NamedTuple):
    log: str  # the same for the files of one log: those that were rotated away, and those of a container's starts
    writer: str | None = None
    node: str = ""
    namespace: str = ""
    pod: str = ""
    container: str = ""
    run: int | None = None  # which start of the container: PREVIOUS, CURRENT, or the number of its restarts


def place_of(path: str) -> Place:
    for layout in _POD_LOGS:
        if match := layout.fullmatch(path):
            writer = writers.of_container(match["container"])
            run = {"previous": PREVIOUS, "current": CURRENT}.get(match["run"])
            if match["run"].isdecimal() and "/rotated/" not in path:
                run = int(match["run"])
            return Place(match["log"], writer, "", match["namespace"], match["pod"], match["container"], run)
    folder, _, name = path.rpartition("/")
    if name in ("previous.log", "current.log"):
        writer = writers.of_container(folder.removesuffix("/logs").rpartition("/")[2])
        return Place(
            folder, None if writer == writers.OTHER else writer, run=PREVIOUS if name == "previous.log" else CURRENT
        )
    if name.startswith("journalctl_") and "sos_commands/" in path:  # a file for each unit, or for each boot
        return Place(f"{folder}/journalctl", writers.of_file(path))
    node = _OF_NODE.search(path)
    writer = writers.of_file(path) if _AS_ITS_WRITER_NAMES_IT.search(name) else None
    return Place(_ROTATION.sub("", path), writer, node[1] if node else "")


def is_no_evidence(path: str) -> bool:
    return _NO_EVIDENCE.search(path) is not None


def is_log(path: str) -> bool:
    """The other files of an archive are settings and the output of commands, which quote logs at most."""
    return _LOG.search(path) is not None


def holds_network_log(path: str) -> bool:
    """Whether a fault of the network would show in this file or folder."""
    is_known = is_log(path) and place_of(path).writer not in (None, writers.OTHER)
    return is_known or bool(_HOST_JOURNAL.search(path) or _NETWORK_FOLDER.search(path))
