"""The headers of lines that are not in OVS's format, and the signs of who wrote them."""

import re

from nodeagent.logs.vlog import Record
from nodeagent.logs.writers import NORTHD, OVN_DATABASE, of_file
from nodeagent.model.facts import OVN_CONTROLLER

# Those of klog, of logrus, and of OVS's daemons in Python.
_HEADER = re.compile(
    r" \d\d:\d\d:\d\d\.\d{6} {1,9}\d{1,9} \S{1,80}:\d{1,6}\] | level=\w{1,7} msg=| \| (?:INFO|WARN|ERR) \| "
)
_LONGEST_PREFIX = 400
# Another log's lines inside a string, a dump of a value, and must-gather's account of its own work.
_QUOTES_A_LOG = re.compile(r"\\n[IWEF]\d{4} \d\d:|\(string\) \(len=|^\[must-gather[ -]")
_QUOTES_A_STATUS = re.compile(r'Event\(v1\.|&Event\{|Degraded: | diff \{|failed to patch status|"status":\{')
_OF_OVNKUBE = re.compile(
    r"[ \"'`](?:ovnkube|\w{0,30}network_controller\w{0,20}|node_controller_manager|openflow_manager|obj_retry"
    r"|gateway_\w{1,20}|node_ip_handler_linux|egressip\w{0,12}|management-port\w{0,8}|cniserver)\.go:\d"
    r"|^ovnkube\.go:|ovn-kubernetes/go-controller"
    r"|failed to run ovnkube|ready for ovn initialization|ofport changed|The current certificate is invalid",
    re.MULTILINE,
)
_MODULES = {
    **dict.fromkeys(("ovn_northd", "northd", "ipam"), NORTHD),
    **dict.fromkeys(("raft",), OVN_DATABASE),
    **dict.fromkeys(("binding", "ofctrl", "pinctrl", "lflow", "chassis", "if_status", "main"), OVN_CONTROLLER),
}
_OF_DAEMON = re.compile(rf"\|(?:({'|'.join(_MODULES)})[|(]|vlog\|INFO\|opened log file (\S{{1,300}}))")
_OVN_DATABASE_FILE = re.compile(r"ovn[ns]b_db\.db: ")
# A server names its client by a port from the kernel's range for outgoing connections.
_ABOUT_A_CLIENT = re.compile(
    r"SSL_accept|(?:tcp|ssl):\S{1,60}:(?:3[3-9]|32[89]|[4-6]\d)\d{2,3}(?<=:\d{5}): (?!connection attempt|connected)"
)


def has_known_header(lines: str) -> bool:
    return _HEADER.search(lines) is not None


def header_end(line: str) -> int | None:
    header = _HEADER.search(line, 0, _LONGEST_PREFIX)
    return header.end() if header else None


def identity(line: str) -> str | None:
    """What a klog line has in common with its copy in another file, and with no other line."""
    header = _HEADER.search(line, 0, _LONGEST_PREFIX)
    return line[header.start() :].rstrip() if header and header[0].endswith("] ") else None


def quotes_a_log(line: str) -> bool:
    end = header_end(line)
    return bool(_QUOTES_A_LOG.search(line) or (end and _HEADER.search(line, end)))


def quotes_a_status(line: str) -> bool:
    """Operators repeat an old error for as long as it stays in a condition or an Event."""
    return _QUOTES_A_STATUS.search(line) is not None


def shows_ovnkube(lines: str) -> bool:
    return _OF_OVNKUBE.search(lines) is not None


def daemons_shown(lines: str) -> set[str]:
    """By modules that only one of them has, or by the name of the log that it opens."""
    opened = {of_file(path) for _, path in _OF_DAEMON.findall(lines) if path} - {None}
    by_module = {_MODULES[module] for module, _ in _OF_DAEMON.findall(lines) if module}
    return by_module | {name for name in opened if name}


def shows_ovn_database(record: Record) -> bool:
    """OVS's own database has neither of OVN's files, nor clients on the network."""
    if record.module.startswith("ovsdb_") and _OVN_DATABASE_FILE.search(record.message):
        return True
    return record.module in ("reconnect", "stream_ssl") and _ABOUT_A_CLIENT.match(record.message) is not None
