"""Every message of the OVS and OVN daemons that means something, or only seems to.

Levels play no part: a lost database is logged at INFO, and several ERR lines are harmless.
"""

from math import inf

from nodeagent.logs.entries import ANY_MODULE, Harm, Persists, Recovery, Routine
from nodeagent.logs.writers import NORTHD, OVN_DATABASE
from nodeagent.model.facts import OVN_CONTROLLER, OVS_PROCESSES, OVSDB_SERVER, VSWITCHD
from nodeagent.model.reasons import Reason as R

_SWITCH, _DATABASE, _CONTROLLER = (VSWITCHD,), (OVSDB_SERVER,), (OVN_CONTROLLER,)
DAEMONS = (*OVS_PROCESSES, NORTHD, OVN_DATABASE)

_FLOW = r"(?P<flow>[\w.,:=/|+-]+)"
_WHERE = rf"(?: on bridge (?P<bridge>[\w.-]+)(?: while processing {_FLOW})?)?"
_ERROR = r"\((?P<error>[^)\n]+)\)"
_FROM_5_S = r"(?P<ms>[5-9]\d{3}|\d{5,12})"
_FROM_8_S = r"(?P<ms>[89]\d{3}|\d{5,12})"
# The start of a sandbox's ID, with a suffix on further networks.
_POD_PORT = r"(?:[0-9a-f]{12}[0-9a-f_]{3}|veth\w+)"
_TUNNEL = r"ovn\d{0,3}-(?!k8s-)[\w.-]+"
_NODE_PORT = r"(?:ovn-k8s-(?:mp0|gw0)|patch-[\w.-]+)"
_PORT_FAILED = r"(?:could not (?:add|open) network device|\S+: (?:failed to add|could not add port))"
_WHY_PORT_FAILED = r"(?: to ofproto| as port:)? \(?(?P<error>[^)\n]+)"
_LOCAL_DATABASE = r"(?P<remote>unix:\S+/db\.sock)"
# Not the northbound database, nor the ports of the databases' own cluster.
_SOUTHBOUND = r"(?P<remote>unix:\S+sb_db\.sock|(?:tcp|ssl):\S+(?<!:[69]64[134]))"
_NORTHBOUND = r"(?P<remote>unix:\S+nb_db\.sock|(?:tcp|ssl):\S+:[69]641)"
_OPENFLOW = r"(?P<remote>unix:\S+\.mgmt)"
_LOST = r"(?P<error>connection (?:attempt )?(?:failed|timed out|dropped).*|no response to inactivity probe.*)"
_BAD_CERTIFICATE = r".*?(?P<error>certificate (?:verify failed|(?:has )?expired))"
_PHYSNET = r"\W{0,8}physnet(?![\w.-])"
_LASTS = Persists(lines=3, seconds=60)
_RECONNECTING = 15.0  # clients try again every 8 s at the latest
OVN_WRITE_FAILED = "ovn-database-write-failed"

# fmt: off
HARMFUL = (
    # Translation
    Harm("translation-loop", R.OVSTranslationLoop, "ofproto_dpif_xlate", rf"over max translation depth \d+{_WHERE}",
         "OVS dropped {packet} that loops in the flow tables of {bridge}",
         "critical", "bridge", writers=_SWITCH),
    Harm("resubmit-limit", R.OVSResubmitLimit, "ofproto_dpif_xlate", rf"over \d+ resubmit actions{_WHERE}",
         "OVS dropped {packet} that needs too many table lookups on {bridge}",
         "critical", "bridge", writers=_SWITCH),
    Harm("translation-too-large", R.OVSResubmitLimit, "ofproto_dpif_xlate",
         rf"resubmits yielded over 64 kB of (?:actions|stack){_WHERE}",
         "OVS dropped {packet} that needs over 64 kB of actions or stack on {bridge}",
         "critical", "bridge", writers=_SWITCH),
    Harm("translation-trace", R.OVSTranslationLoop, "ofproto_dpif_upcall", rf"Flow: {_FLOW}",
         "OVS dropped {packet} that loops in its flow tables or needs too many lookups",
         "critical", writers=_SWITCH),

    # The datapath
    Harm("module-missing", R.OVSDatapathUnsupported, "dpif_netlink",
         r"Generic Netlink family \S{0,8}ovs_(?:datapath|vport|flow|packet)\S{0,8} does not exist",
         "The Open vSwitch kernel module is not loaded",
         "critical", grace=_RECONNECTING, writers=_SWITCH, quiet=inf),
    Harm("feature-missing", R.OVSDatapathUnsupported, "ofproto_dpif",
         r"Rejecting (?P<action>\S+) action because datapath does not support (?P<feature>[^(\n]+) \(",
         "OVS rejects flows with the {action} action, because the datapath lacks {feature}",
         "critical", "feature", writers=_SWITCH),
    Harm("flow-refused", R.OVSDatapathUnsupported, "dpif", rf"\S+: failed to put\[create\]\S{{0,16}} {_ERROR}",
         "The datapath refuses flows: {error}",
         "critical", "error", Persists(lines=5, seconds=10), writers=_SWITCH),

    # Ports
    Harm("node-port-failed", R.OVSPortFailed, "bridge dpif ofproto",
         rf"{_PORT_FAILED} (?P<port>{_NODE_PORT}){_WHY_PORT_FAILED}",
         "OVS cannot use port {port}: {error}",
         "critical", "port", writers=_SWITCH),
    Harm("tunnel-failed", R.OVSPortFailed, "bridge dpif ofproto",
         rf"{_PORT_FAILED} (?P<port>{_TUNNEL}){_WHY_PORT_FAILED}",
         "OVS cannot use tunnel {port}: {error}",
         subject="port", writers=_SWITCH),
    Harm("tunnel-duplicate", R.OVSPortFailed, "tunnel",
         r"(?P<port>\S+): attempting to add tunnel port with same config as port \W{0,8}(?P<other>[\w.-]+)",
         "Tunnel {port} has the same peer as {other}: two chassis records share an address",
         subject="port", writers=_SWITCH),
    # Only the node can tell whether this is its uplink.
    Harm("other-port-failed", R.OVSPortFailed, "bridge dpif ofproto",
         rf"{_PORT_FAILED} (?P<port>[\w.-]+){_WHY_PORT_FAILED}",
         "OVS cannot use port {port}: {error}",
         "info", "port", writers=_SWITCH),
    Harm("port-deleted", R.OVSPortFailed, "bridge",
         r"bridge (?P<bridge>\S+): deleted interface (?P<port>\S+) on port",
         "Port {port} was deleted from {bridge}",
         "info", "port", writers=_SWITCH),

    # Tunnel traffic
    Harm("geneve-option-unmapped", R.OVSTunnelTrafficDropped, "ofproto_dpif_xlate",
         rf"Invalid Geneve tunnel metadata{_WHERE}",
         "OVS drops Geneve packets whose option is not mapped",
         persists=_LASTS, writers=_SWITCH),
    Harm("tunnel-peer-unknown", R.OVSTunnelTrafficDropped, "tunnel",
         r"receive tunnel port not found \((?:.*?tun_(?:ipv6_)?src=(?!0\.0\.0\.0)(?P<peer>[\w.:]+))?"
         r"(?:.*?tun_(?:ipv6_)?dst=(?!0\.0\.0\.0)(?P<receiver>[\w.:]+))?",
         "OVS drops Geneve packets from {peer}, for which it has no tunnel",
         subject="peer", persists=_LASTS, writers=_SWITCH),

    # Load
    Harm("upcall-lost", R.OVSUpcallsLost, "dpif_netlink", r"\S+: lost packet on (?:handler|port)",
         "The queue from the kernel to ovs-vswitchd overflowed, and packets were lost",
         writers=_SWITCH),
    Harm("flow-limit", R.OVSOverloaded, "ofproto_dpif_upcall",
         r"upcall: datapath (?:reached the dynamic limit of (?P<limit>\d+)|flow limit reached)",
         "The datapath is at its flow limit, so new flows are not cached",
         writers=_SWITCH),
    Harm("long-poll", R.OVSOverloaded, "timeval",
         rf"Unreasonably long {_FROM_5_S}ms poll interval(?: \((?P<cpu>[^)\n]+)\))?",
         "One turn of {daemon}'s loop took {ms} ms", writers=DAEMONS),
    Harm("thread-blocked", R.OVSOverloaded, "ovs_rcu", rf"blocked {_FROM_8_S} ms waiting for (?P<thread>\S+) to",
         "Thread {thread} of {daemon} was stuck for {ms} ms", writers=DAEMONS),
    Harm("very-slow-revalidation", R.OVSOverloaded, "ofproto_dpif_upcall",
         rf"Spent an unreasonably long {_FROM_5_S}ms dumping flows",
         "OVS took {ms} ms to revalidate its flows, and will cache fewer",
         writers=_SWITCH),
    Harm("slow-revalidation", R.OVSOverloaded, "ofproto_dpif_upcall",
         r"Spent an unreasonably long (?P<ms>\d+)ms dumping flows",
         "OVS took {ms} ms to revalidate its flows, and will cache fewer",
         "info", writers=_SWITCH),
    Harm("packet-in-dropped", R.OVSOverloaded, "connmgr", r"\S+: dropping packet-in due to queue overflow",
         "OVS dropped packets that ovn-controller should have handled",
         writers=_SWITCH),

    # Flows that were not installed
    Harm("openflow-refused", R.OVSFlowRejected, "connmgr",
         r"(?P<bridge>[\w.-]+)\S+: sending (?P<error>\w+) error reply to (?P<request>\w+_(?:MOD|BUNDLE)\w{0,20})",
         "OVS refused {request} on {bridge} with {error}",
         subject="error", writers=_SWITCH),
    Harm("openflow-error", R.OVSFlowRejected, "ofctrl", r"OpenFlow error: (?:.*?: (?P<error>[A-Z_]{6,60}))?",
         "OVS refused a message from ovn-controller",
         subject="error", writers=_CONTROLLER),
    Harm("logical-flow-invalid", R.OVSFlowRejected, "lflow", r"error parsing (?:match|actions) (?P<rule>.*)",
         "ovn-controller skips a logical flow that it cannot parse",
         persists=Persists(lines=2, seconds=30), writers=_CONTROLLER),

    # The daemons and their database
    Harm("crashed", R.OVSCrashed, "daemon_unix daemon",
         r"(?:\d+ crashes: )?pid \d+ died, (?P<how>.*), (?:restarting|exiting)",
         "A process of {daemon} died: {how}", fatal=True),
    Harm("fatal", R.OVSCrashed, ANY_MODULE, r"(?<=\|EMER\|)(?P<error>.*)",
         "A fatal error ended {daemon}: {error}", fatal=True),
    Harm("database-write-failed", R.OVSDatabaseWriteFailed, "ovsdb_log", rf"(?P<database>\S+): write failed {_ERROR}",
         "ovsdb-server cannot write {database}: {error}",
         writers=_DATABASE),
    Harm("database-lost", R.OVSDown, "reconnect", rf"{_LOCAL_DATABASE}: {_LOST}",
         "A daemon's connection to ovsdb-server failed",
         grace=_RECONNECTING, writers=(VSWITCHD, OVN_CONTROLLER), evidence={"daemon": OVSDB_SERVER}, quiet=inf),

    # ovn-controller's connections
    Harm("southbound-certificate", R.OVNControllerDisconnected, "stream_ssl",
         rf"SSL_connect: {_BAD_CERTIFICATE}",
         "TLS between ovn-controller and the southbound database fails: {error}",
         grace=_RECONNECTING, writers=_CONTROLLER),
    Harm("southbound-stale", R.OVNControllerDisconnected, "ovsdb_cs ovsdb_idl",
         rf"{_SOUTHBOUND}: clustered database server has stale data",
         "ovn-controller refuses the southbound database at {remote}, whose data is older than its own",
         persists=Persists(lines=4, seconds=10), writers=_CONTROLLER),
    Harm("southbound-lost", R.OVNControllerDisconnected, "reconnect", rf"{_SOUTHBOUND}: {_LOST}",
         "The connection between ovn-controller and the southbound database failed",
         grace=_RECONNECTING, writers=_CONTROLLER, quiet=inf),
    Harm("openflow-lost", R.OVNOpenFlowDisconnected, "rconn", rf"{_OPENFLOW}: {_LOST}",
         "ovn-controller's OpenFlow connection to OVS failed",
         "critical", grace=_RECONNECTING, writers=_CONTROLLER, quiet=inf),

    # ovn-controller's identity and configuration
    Harm("chassis-row-conflict", R.OVNChassisConflict, "ovsdb_idl",
         r"transaction error: (?=.*constraint violation).*?\b(?P<table>Encap|Chassis)\b",
         "The southbound database refuses this node's {table} record, because another chassis holds its values",
         writers=_CONTROLLER),
    Harm("encap-conflict", R.OVNChassisConflict, "chassis",
         r"\W{0,8}(?P<other>[\w.-]+)\W{0,8} already has encap ip \W{0,8}(?P<address>[\w.:]+)",
         "Chassis {other} already holds this node's tunnel address {address}",
         writers=_CONTROLLER),
    Harm("port-contested", R.OVNChassisConflict, "binding",
         r"Changing chassis for lport (?P<port>\S+) from (?P<other>\S+) to",
         "This node took port {port} from chassis {other}",
         subject="port", persists=Persists(lines=5, seconds=0, at_end_of_log="info"), writers=_CONTROLLER),
    Harm("port-not-claimed", R.OVNChassisConflict, "binding",
         r"Not claiming lport (?P<port>\S+), chassis \S+ requested-chassis (?P<other>\S+)",
         "Port {port} is on this node, but is meant for chassis {other}",
         subject="port", persists=Persists(lines=3, seconds=60, at_end_of_log="info"), writers=_CONTROLLER),
    # It passes by itself when a pod comes back under its old name.
    Harm("port-of-another-pod", R.PodPortNotBound, "binding",
         r"Mismatch iface-id-ver for lport (?P<port>\S+), expected (?P<expected>\S+), found (?P<actual>\S+)",
         "Port {port} is for the pod with UID {expected} in OVN, and for {actual} in OVS", "info",
         "port", Persists(lines=3, seconds=60, at_end_of_log=None), writers=_CONTROLLER),
    Harm("interface-id-shared", R.DuplicateInterfaceID, "binding",
         r"Invalid configuration: iface-id is configured on interfaces ?: (?P<interfaces>\S+ and \S+\])",
         "OVS interfaces {interfaces} claim one logical port",
         subject="interfaces", writers=_CONTROLLER),
    Harm("mapping-missing", R.OVNBridgeMappingMissing, "patch",
         r"bridge not found for localnet port \W{0,8}(?P<port>[\w.-]+)\W{0,8} with network name " + _PHYSNET,
         "No bridge is mapped to the network physnet, which port {port} needs",
         "info", "port", grace=_RECONNECTING, writers=_CONTROLLER),
    Harm("mapped-bridge-missing", R.OVNBridgeMappingMissing, "patch",
         r"Bridge \W{0,8}(?P<bridge>[\w.-]+)\W{0,8} not found for network " + _PHYSNET,
         "The network physnet is mapped to {bridge}, which does not exist",
         grace=_RECONNECTING, writers=_CONTROLLER),
    Harm("unconfigured", R.OVNControllerUnconfigured, "chassis",
         r"Need to specify an encap type and ip|\W{0,8}system-id\W{0,8} in Open_vSwitch database is missing",
         "ovn-controller finds no system-id, or no tunnel type and address, in the OVS database",
         persists=Persists(lines=3, seconds=60, at_end_of_log=None), writers=_CONTROLLER),
    Harm("version-mismatch", R.OVNVersionMismatch, "main",
         r"controller version - (?P<actual>\S+) mismatch with northd version - (?P<expected>\S+)",
         "ovn-controller {actual} has paused, because ovn-northd is {expected}",
         writers=_CONTROLLER),
)

# Of these the agent goes only by a failed write. For the rest it asks the daemons over their sockets.
OF_NORTHD_AND_DATABASES = (
    *(harm._replace(kind=f"{writer}-{harm.kind}", reason=reason, writers=(writer,))
      for harm in HARMFUL if harm.fatal
      for writer, reason in ((NORTHD, R.OVNNorthdDown), (OVN_DATABASE, R.OVNDatabaseDown))),
    Harm("northd-northbound-lost", R.OVNDatabaseDown, "reconnect", rf"{_NORTHBOUND}: {_LOST}",
         "The connection between ovn-northd and the northbound database failed", writers=(NORTHD,), quiet=inf),
    Harm("northd-southbound-lost", R.OVNDatabaseDown, "reconnect", rf"{_SOUTHBOUND}: {_LOST}",
         "The connection between ovn-northd and the southbound database failed", writers=(NORTHD,), quiet=inf),
    Harm(OVN_WRITE_FAILED, R.OVNDatabaseDown, "ovsdb_log ovsdb_server",
         rf"(?:I/O error: )?(?P<database>\S+): write failed {_ERROR}",
         "An OVN database cannot write {database}: {error}", subject="database", writers=(OVN_DATABASE,)),
    Harm("cluster-confused", R.OVNDatabaseDown, "raft", r".*?(?P<error>(?:misrouted message|wrong cluster) .{0,80})",
         "The members of a clustered OVN database disagree on who they are: {error}",
         persists=Persists(lines=3, seconds=30), writers=(OVN_DATABASE,)),
    # Every start and every change of leader has an election or two.
    Harm("cluster-leaderless", R.OVNDatabaseDown, "raft", r"term \d+: \d+ ms timeout expired, starting election",
         "A clustered OVN database keeps holding elections, and has no leader",
         persists=Persists(lines=5, seconds=60, at_end_of_log="info"), writers=(OVN_DATABASE,)),
    Harm("client-certificate", R.OVNDatabaseDown, "stream_ssl", rf"SSL_accept: {_BAD_CERTIFICATE}",
         "TLS between an OVN database and a client fails: {error}", writers=(OVN_DATABASE,)),
    Harm("client-silent", R.OVSOverloaded, "reconnect", r"(?P<remote>(?:tcp|ssl):\S+): no response to inactivity probe",
         "An OVN database dropped {remote}, which did not answer in time", writers=(OVN_DATABASE,)),
)

# A daemon that has no monitor process writes this as it dies, with no header and no time.
SEGFAULT_LINE = "SIGSEGV detected, backtrace:"

RECOVERIES = (
    Recovery("raft", r"server \S+ is leader for term|term \d+: elected leader by", ("cluster-leaderless",)),
    Recovery("reconnect", rf"{_NORTHBOUND}: connected", ("northd-northbound-lost",)),
    Recovery("reconnect", rf"{_LOCAL_DATABASE}: connected", ("database-lost",)),
    Recovery("reconnect", rf"{_SOUTHBOUND}: connected",
             ("southbound-lost", "southbound-certificate", "northd-southbound-lost")),
    Recovery("rconn", rf"{_OPENFLOW}: connected", ("openflow-lost",)),
    # A bridge has come up, so the datapath is in userspace and needs no module.
    Recovery("bridge", r"bridge \S+: added interface \S+ on port 65534", ("module-missing",), "refutes"),
    Recovery("bridge", r"bridge \S+: added interface (?P<port>\S+) on port",
             ("node-port-failed", "tunnel-failed", "tunnel-duplicate", "other-port-failed", "port-deleted"),
             subject="port"),
)
# fmt: on

ROUTINE = (
    # It adds to the line that follows it, and says nothing by itself.
    Routine(ANY_MODULE, r"Dropped \d+ log messages"),
    # All of br-int's ports but the node's own belong to pods or to peers, which come and go.
    Routine("bridge", r"bridge br-int: added interface (?!ovn|patch-|br-int )"),
    Routine("bridge", rf"bridge br-int: deleted interface (?!{_NODE_PORT} )"),
    # A pod's veth goes before its OVS port does.
    Routine("bridge dpif ofproto", rf"{_PORT_FAILED} {_POD_PORT} "),
    Routine("netdev_linux", r".*No such device"),
    Routine("ofproto_dpif_upcall", r"received packet on unassociated datapath port"),
    # A short-lived client left. The daemon's own connections have a colon where these have #.
    Routine("jsonrpc reconnect", r"unix#\d+: "),
    # Races between threads over one datapath flow, and single packets.
    Routine("dpif", r"\S+: failed to (?:flow_del|flow_get|put\[modify\]) \(No such file or directory\)"),
    Routine("dpif", r"\S+: failed to put\[create\] \(File exists\)"),
    Routine("dpif", r"\S+: execute ct\("),
    Routine("ofproto_dpif_upcall", r"Failed to acquire udpif_key"),
    # Short stalls, and the details that follow any stall.
    Routine("timeval", r"Unreasonably long [1-4]\d{3}ms|faults: |disk: |context switches: "),
    Routine("ovs_rcu", r"blocked [1-7]\d{3} ms"),
    Routine("coverage poll_loop", r""),
    # NetworkManager sets this on every OpenShift node.
    Routine("bridge", r"interface \S+: ignoring mac in Interface record"),
    # A mapping that this node does not need.
    Routine("patch", r".*(?:; skipping|network (?:name )?\W{0,8}locnet)"),
    # Pods come and go, and transactions are tried again.
    Routine("if_status", r"Trying to release unknown interface"),
    Routine("binding", r"(?:Claiming|Releasing|Setting) lport "),
    Routine("connmgr", r"\S+: \d+ flow_mods "),
    Routine("main inc_proc_eng", r".*force recompute"),
    # Start and orderly stop.
    Routine("stream_ssl", r"SSL_use_(?:certificate|PrivateKey)_file: |failed to load client certificates"),
    Routine("dpif", r"\S+: failed to query port patch-"),
    Routine("vif_plug_provider", r"failed to initialize"),
    Routine("fatal_signal", r"terminating with signal (?:2|14|15) "),
    Routine("daemon_unix daemon", r"pid \d+ died, (?:exit status 0|killed \((?:Terminated|Interrupt|signal 15)\))"),
    # Network policy at work.
    Routine("acl_log", r""),
)

BY_KIND = {harm.kind: harm for harm in (*HARMFUL, *OF_NORTHD_AND_DATABASES)}


def segfault(writer: str | None) -> tuple[Harm, dict[str, str]]:
    """What SEGFAULT_LINE means in this writer's log."""
    return BY_KIND.get(f"{writer}-crashed", BY_KIND["crashed"]), {"how": "killed (Segmentation fault)"}
