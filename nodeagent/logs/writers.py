"""Which program wrote a log or a line. None always means that only its messages can tell."""

import re

from nodeagent.model.facts import OVN_CONTROLLER, OVSDB_SERVER, VSWITCHD

NORTHD = "ovn-northd"
OVN_DATABASE = "ovn-database"  # the ovsdb-server of the northbound or southbound database
OVNKUBE = "ovnkube"
MULTUS = "multus"
KUBELET = "kubelet"  # with the container runtime, which calls the CNI for it
KERNEL = "kernel"
IPSEC = "ipsec"  # the IPsec pod, and Libreswan in it or on the host
OTHER = "other"  # no part of the network: what it says in the words of one is a quotation

_CONTAINERS = {
    "ovn-controller": OVN_CONTROLLER,
    **dict.fromkeys(("northd", "ovn-northd"), NORTHD),
    **dict.fromkeys(("nbdb", "sbdb", "nb-ovsdb", "sb-ovsdb"), OVN_DATABASE),
    **dict.fromkeys((f"ovnkube-{role}" for role in ("controller", "node", "master", "cluster-manager")), OVNKUBE),
    "kube-multus": MULTUS,
    **dict.fromkeys(("ovn-ipsec", "ovn-keys"), IPSEC),
}
_PROGRAMS = {
    **{name: name for name in (VSWITCHD, OVSDB_SERVER, OVN_CONTROLLER, NORTHD, OVNKUBE, KERNEL)},
    **dict.fromkeys(("kubelet", "kubenswrapper", "hyperkube", "crio", "containerd"), KUBELET),
    **dict.fromkeys(("pluto", "ovs-monitor-ipsec"), IPSEC),
}
# Clients that log in the daemons' format.
_TOOLS = ("vsctl", "ofctl", "appctl", "dpctl", "bctl", "-client", "-tool", "-trace", "-ic")
_FILES = {
    re.compile(r"(?<![a-z])[ns]bdb(?![a-z])|ovsdb-server-[ns]b|[ns]b-ovsdb"): OVN_DATABASE,
    re.compile("northd"): NORTHD,
    **{re.compile(name): name for name in (OVN_CONTROLLER, VSWITCHD, OVSDB_SERVER)},
    re.compile(r"^ovnkube(?:-master|-controller(?:-with-node)?|-cluster-manager)?\.log"): OVNKUBE,
}
# The time in each of journalctl's short forms, then the host and the program.
_JOURNAL = re.compile(
    r"(?:[A-Z][a-z]{2} [ \d]?\d \d\d:\d\d:\d\d[.\d]{0,10}|\d{4}-\d\d-\d\dT[\d:.]{8,18}(?:Z|[+-][\d:]{4,5})"
    r"|\d{4}-\d\d-\d\d [\d:]{8} [A-Z]{3,5}|\d{10}\.?\d{6}|\d\.\d{6}\]) "
    r"(?!std(?:out|err) )([A-Za-z0-9][\w.-]{0,252}) ([\w./@-]{1,64})(\[\d{1,10}\])?: ",
    re.ASCII,
)
_LONGEST_PREFIX = 400


def of_container(name: str) -> str | None:
    # Upstream runs both of Open vSwitch's daemons in one container.
    return _CONTAINERS.get(name, None if name in ("ovs-daemons", "openvswitch") else OTHER)


def of_program(name: str) -> str | None:
    """By its name in the journal. One that is not known may be a wrapper, or have the kubelet built in."""
    name = name.rpartition("/")[2].removesuffix(".service")
    return OTHER if name.endswith(_TOOLS) else _PROGRAMS.get(name)


def of_file(path: str) -> str | None:
    """By the file's own name: a folder's may be a bug's title."""
    name = path.rpartition("/")[2]
    return next((writer for pattern, writer in _FILES.items() if pattern.search(name)), None)


def journal_origin(line: str) -> tuple[str, str] | None:
    """The host and the program of a line of the journal or of syslog."""
    origin = _JOURNAL.search(line, 0, _LONGEST_PREFIX)
    # After a container's timestamp, any two words and a colon would pass for these.
    if origin is None or not (origin[3] or origin[2] in _PROGRAMS):
        return None
    return origin[1], origin[2]
