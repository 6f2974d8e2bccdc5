"""What systemd, the kernel, the kubelet and the start-up scripts log. On a node, live state tells these faults."""

import re
from math import inf

from nodeagent.logs.entries import Found, Harm, Persists, Recovery
from nodeagent.logs.writers import IPSEC, KERNEL, KUBELET, OTHER, OVN_DATABASE, OVNKUBE
from nodeagent.model.facts import OVSDB_SERVER, VSWITCHD
from nodeagent.model.reasons import Reason as R
from nodeagent.saved_logs.client_messages import RETRY

_OVS = (VSWITCHD, OVSDB_SERVER)
_SCRIPT = r"configure-ovs\.sh(?:\[\d{1,10}\])?: "
_TUNNEL = r"\"(?P<connection>ovn-[\w.-]{1,60})\"(?:\[\d{1,9}\] \S{1,60})?(?: #\d{1,9})?: .{0,300}?"


def _start_failures(daemon: str, unit: str, *more: str) -> Harm:
    errors = (rf"(?:Failed to start|Dependency failed for) (?:{daemon}\.service - )?Open vSwitch {unit} Unit",
              rf"{daemon}\.service: (?:Failed with result|Start request repeated).{{0,40}}",
              rf"Starting {daemon}[ .]{{1,6}}(?:failed|\[FAILED)", *more)  # fmt: skip
    summary = f"{daemon} failed, and has not started since: {{error}}"
    return Harm(f"{daemon}-not-started", R.OVSDown, "", f"(?P<error>{'|'.join(errors)})", summary, "critical",
                writers=_OVS, evidence={"daemon": daemon}, quiet=inf)  # fmt: skip


def _killed(kind: str, reason: R, programs: str) -> Harm:
    pattern = (rf"(?:Killed process \d{{1,10}} \((?=\S{{1,15}}\))|(?=\S{{1,30}}\]: segfault at )\b)"
               rf"(?P<program>{programs})[)\[]")  # fmt: skip
    return Harm(kind, reason, "", pattern, "The kernel killed {program}, for want of memory or at a crash",
                subject="program", writers=(KERNEL,))  # fmt: skip


def _overflow(version: int, table: str) -> Harm:
    pattern = rf"(?:{table}): [Nn]eighbou?r table overflow"
    summary = f"The kernel dropped packets, because its table of IPv{version} neighbours was full"
    return Harm(f"ipv{version}-neighbours-full", R.NeighbourTableFull, "", pattern, summary,
                writers=(KERNEL,), evidence={"setting": f"net.ipv{version}.neigh.default"})  # fmt: skip


# fmt: off
_ENTRIES: tuple[Harm | Recovery, ...] = (
    # OVN's databases. OVS has the same tools, so these come first.
    Harm("ovn-database-file-damaged", R.OVNDatabaseDown, "",
         r"ovsdb-(?:server|tool): .{0,200}?(?P<database>ovn[ns]b_db\.db): (?P<error>(?:record \d|parse error|error read"
         r"|unexpected file format|cannot truncate|write failed|\d{1,20} bytes starting at).{0,200})",
         "An OVN database cannot use its file {database}: {error}", "critical", "database",
         writers=(OVN_DATABASE, OVSDB_SERVER, OVNKUBE)),
    # Scripts ask before the server has made its sockets.
    Harm("ovn-database-socket-dead", R.OVNDatabaseDown, "",
         r"(?:cannot connect to \"?\S{0,200}?(?=ovn[ns]b_db\.ctl)"
         r"|ovn-[ns]bctl: unix:\S{0,200}?(?=\S{13}: database conn))"
         r"(?P<socket>ovn[ns]b_db\.(?:ctl|sock))",
         "Nothing listens on {socket}, the socket of an OVN database", subject="socket",
         persists=Persists(lines=3, seconds=60, at_end_of_log="info"), writers=(OVN_DATABASE, OVNKUBE, OTHER),
         quiet=RETRY),

    # The node's start
    _start_failures(OVSDB_SERVER, "Database",
                    r"Creating empty database \S{1,200}[ .]{1,6}(?:failed|\[FAILED)",
                    r"ovsdb-(?:server|tool): (?:I/O error|ovsdb error|\S{1,20} Invalid --user)"
                    r"(?!.{0,300}ovn[ns]b_db).{0,200}",
                    r"(?:invalid (?:user|group): |id: )'?(?:openvswitch|hugetlbfs)"
                    r"(?:[\w:']{0,20} no such user|[\w:']{0,20}$)"),
    _start_failures(VSWITCHD, "Forwarding", r"Inserting openvswitch module[ .]{1,6}(?:failed|\[FAILED)"),
    # The script's handler of its own exit keeps the status in `e`.
    Harm("bridge-not-configured", R.GatewayBridgeMissing, "",
         r"ovs-configuration\.service: Failed with result|Failed to start (?:\S{1,40} - )?Configures OVS with"
         rf"|{_SCRIPT}(?:\+{{1,3}} e=[1-9]|ERROR: (?:Cannot bring up connection|Unable to find default gateway))"
         r"|(?<!echo ')ERROR: configure-ovs exited with error: [1-9]",
         "ovs-configuration.service, which builds br-ex, failed", "critical", writers=_OVS, quiet=inf),
    # It makes ten attempts.
    Harm("connection-not-activated", R.GatewayBridgeMissing, "",
         rf"{_SCRIPT}Error: (?P<error>(?:Connection activation failed|Timeout).{{0,200}})",
         "configure-ovs.sh could not bring up a connection of br-ex: {error}",
         persists=Persists(lines=10, seconds=0, at_end_of_log="info"), writers=_OVS),
    Harm("network-not-ready", R.NodeNetworkNotReady, "",
         r"NetworkReady=false reason:NetworkPluginNotReady(?: message:(?P<error>[^\"]{1,200}))?",
         "The kubelet has no network plugin, so no new pod starts", "critical",
         persists=Persists(lines=3, seconds=300, gap=600), writers=(KUBELET,), quiet=RETRY),
    Recovery("", r"Started (?:\S{1,40} - )?Open vSwitch Database Unit|Starting ovsdb-server\.?$",
             (f"{OVSDB_SERVER}-not-started",)),
    Recovery("", r"Started (?:\S{1,40} - )?Open vSwitch Forwarding Unit|Starting ovs-vswitchd\.?$",
             (f"{VSWITCHD}-not-started", f"{OVSDB_SERVER}-not-started")),
    Recovery("", rf"Finished (?:\S{{1,40}} - )?Configures OVS with|{_SCRIPT}\+{{1,3}} e=0$",
             ("bridge-not-configured", "connection-not-activated")),
    Recovery("", rf"{_SCRIPT}Brought up connection", ("connection-not-activated",)),
    Recovery("", r"\bNodeReady\b|it just became ready", ("network-not-ready",)),

    # The kernel
    Harm("kernel-recirculation", R.OVSResubmitLimit, "",
         r"openvswitch: \S{1,20} (?P<error>deferred action limit reached|recursion limit reached)"
         r"|ovs: recursion limit reached on datapath",
         "The kernel's datapath dropped a packet that went through it too many times", writers=(KERNEL,)),
    Harm("conntrack-full", R.ConntrackFull, "", r"nf_conntrack: table full(?: in netns \d{1,10})?, dropping packet",
         "The kernel dropped packets, because its table of connections was full", writers=(KERNEL,)),
    _overflow(6, "ndisc_cache|ipv6"),
    _overflow(4, "arp_cache|ipv4"),
    _killed("ovs-killed", R.OVSCrashed, "ovs-vswitchd|ovsdb-server|ovn-controller"),
    _killed("northd-killed", R.OVNNorthdDown, "ovn-northd"),
    _killed("ovnkube-killed", R.OVNKubeDown, "ovnkube"),

    # IPsec. A peer that does not answer may only be down, and one that has just joined refuses for a while.
    Harm("ipsec-not-started", R.IPsecFailing, "",
         r"ipsec\.service: Failed with result|Failed to start (?:\S{1,40} - )?Internet Key Exchange",
         "ipsec.service, which makes the keys of the tunnels, failed", "critical", writers=(IPSEC,), quiet=inf),
    Harm("ipsec-refused", R.IPsecFailing, "",
         rf"{_TUNNEL}(?P<error>AUTHENTICATION_FAILED|NO_PROPOSAL_CHOSEN|TS_UNACCEPTABLE|authentication failed)",
         "IPsec cannot agree on keys for {connection}: {error}", subject="connection",
         persists=Persists(lines=3, seconds=120, at_end_of_log="info"), writers=(IPSEC,)),
    Recovery("", r"Started (?:\S{1,40} - )?Internet Key Exchange", ("ipsec-not-started",)),
    Recovery("", rf"{_TUNNEL}(?:established Child SA|IPsec SA established)", ("ipsec-refused",), subject="connection"),
)
# fmt: on
BY_KIND = {entry.kind: entry for entry in _ENTRIES if isinstance(entry, Harm)}
_PATTERNS = [(re.compile(entry.pattern), entry) for entry in _ENTRIES]

DATABASE_MARK = "b_db."
# Every line that a pattern matches has one of these.
MARKS = (
    *("Open vSwitch ", "Configures OVS", ".service: ", "Starting ovs", "Creating empty", "openvswitch module"),
    *("ovsdb-server: ", "ovsdb-tool: ", "no such user", "invalid user: ", "invalid group: ", "configure-ovs"),
    DATABASE_MARK,
    *("NetworkPluginNotReady", "NodeReady", "just became ready"),
    *(" limit reached", "table full", "table overflow", "Killed process", "segfault at", "Key Exchange", '"ovn-'),
)


def look_up(line: str, writer: str | None) -> Found | None:
    line = line.rstrip()
    for pattern, entry in _PATTERNS if any(mark in line for mark in MARKS) else ():
        could_write = isinstance(entry, Recovery) or writer in (None, *entry.writers)
        if could_write and (match := pattern.search(line)):
            return entry, {name: value for name, value in match.groupdict().items() if value}
    return None
