"""What the kubelet, the CNI, systemd, the kernel and API clients log. On a node, live state tells these faults."""

import re
from collections.abc import Collection
from math import inf

from nodeagent.logs import cni
from nodeagent.logs.cni import CniFault
from nodeagent.logs.entries import Harm, Persists, Recovery
from nodeagent.logs.ovnkube_errors import NAME
from nodeagent.logs.writers import KERNEL, KUBELET, MULTUS, OTHER, OVNKUBE
from nodeagent.model.addresses import DEFAULT_VIP
from nodeagent.model.facts import OVSDB_SERVER, VSWITCHD
from nodeagent.model.reasons import Reason as R

# The defaults of OpenShift, MicroShift, kubeadm and upstream's own scripts.
USUAL_VIPS = (DEFAULT_VIP, "[fd02::1]:443", "10.43.0.1:443", "10.96.0.1:443", "[fd00:10:96::1]:443", "172.16.1.1:443")
CLIENTS = (OTHER, OVNKUBE, MULTUS, KUBELET)

_DIAL = r"dial tcp[46]? (?:\S{1,60}->)?(?P<target>\S{1,50}:\d{1,5}): (?:connect: )?"
_ETCD = {"namespace": "openshift-etcd"}
_OVS = (VSWITCHD, OVSDB_SERVER)
_CNI_WRITERS = (OVNKUBE, MULTUS, KUBELET)
# A client of the API tries again within a minute and a half, and the kubelet a pod's sandbox within three.
_CLIENT_RETRY, _SANDBOX_RETRY = 120.0, 300.0


def _start_failures(daemon: str, unit: str, *more: str) -> Harm:
    errors = (rf"(?:Failed to start|Dependency failed for) (?:{daemon}\.service - )?Open vSwitch {unit} Unit",
              rf"{daemon}\.service: (?:Failed with result|Start request repeated).{{0,40}}",
              rf"Starting {daemon}[ .]{{1,6}}(?:failed|\[FAILED)", *more)  # fmt: skip
    summary = f"{daemon} failed, and has not started since: {{error}}"
    return Harm(f"{daemon}-not-started", R.OVSDown, "", f"(?P<error>{'|'.join(errors)})", summary, "critical",
                writers=_OVS, evidence={"daemon": daemon}, quiet=inf)  # fmt: skip


# fmt: off
_SEARCHED = (
    _start_failures(OVSDB_SERVER, "Database",
                    r"Creating empty database \S{1,200}[ .]{1,6}(?:failed|\[FAILED)",
                    r"ovsdb-(?:server|tool): (?:I/O error|ovsdb error|\S{1,20} Invalid --user).{0,200}",
                    r"(?:invalid (?:user|group): |id: )'?(?:openvswitch|hugetlbfs)"
                    r"(?:[\w:']{0,20} no such user|[\w:']{0,20}$)"),
    _start_failures(VSWITCHD, "Forwarding", r"Inserting openvswitch module[ .]{1,6}(?:failed|\[FAILED)"),
    Harm("bridge-not-configured", R.GatewayBridgeMissing, "",
         r"ovs-configuration\.service: Failed with result|Failed to start (?:\S{1,40} - )?Configures OVS with",
         "ovs-configuration.service, which builds br-ex, failed", "critical", writers=_OVS, quiet=inf),
    Harm("kernel-recirculation", R.OVSResubmitLimit, "",
         r"openvswitch: \S{1,20} (?P<error>deferred action limit reached|recursion limit reached)"
         r"|ovs: recursion limit reached on datapath",
         "The kernel's datapath dropped a packet that went through it too many times", writers=(KERNEL,)),
    Harm("network-not-ready", R.NodeNetworkNotReady, "",
         r"NetworkReady=false reason:NetworkPluginNotReady(?: message:(?P<error>[^\"]{1,200}))?",
         "The kubelet has no network plugin, so no new pod starts", "critical",
         persists=Persists(lines=3, seconds=300, gap=600), writers=(KUBELET,), quiet=_CLIENT_RETRY),
    Harm("vip-dark", R.ServiceVIPUnreachable, "",
         rf"{_DIAL}(?P<error>i/o timeout|connection timed out|no route to host|network is unreachable)",
         "A client could not reach the service VIP {target}: {error}", "critical", "target",
         writers=CLIENTS, quiet=_CLIENT_RETRY),
    # OVN refuses for a service with no endpoints, so the fault may lie with the API servers.
    Harm("vip-refused", R.ServiceVIPUnreachable, "", rf"{_DIAL}(?P<error>connection refused)",
         "A client's connection to the service VIP {target} was refused", subject="target",
         writers=CLIENTS, quiet=_CLIENT_RETRY),
    Harm("etcd-endpoints-missing", R.EndpointsRecreated, "",
         r"""endpoints ["']?(?P<name>host-etcd(?:-2)?)["']? not found""",
         "The endpoints openshift-etcd/{name} did not exist. No node's network is at fault",
         writers=CLIENTS, evidence=_ETCD | {"kind": "endpoints"}),
    Harm("etcd-configmap-missing", R.EndpointsRecreated, "",
         r"""configmaps? ["']?(?P<name>etcd-endpoints)["']? not found""",
         "The configmap openshift-etcd/{name} did not exist. No node's network is at fault",
         writers=CLIENTS, evidence=_ETCD | {"kind": "configmap"}),
    # These happen on healthy clusters too, at a change of leader, in an upgrade, or as a node joins.
    Harm("etcd-timeout", R.EtcdUnavailable, "", r"etcdserver: (?P<error>request timed out|no leader)",
         "A request to etcd failed: {error}", "info", writers=CLIENTS),
    Harm("etcd-degraded", R.EtcdUnavailable, "", r"EtcdMembersDegraded: (?P<members>\d{1,2} of \d{1,2}) members are av",
         "Only {members} etcd members were available", "info", writers=CLIENTS),
)


def _of_cni(kind: str, reason: R, summary: str, persists: Persists | None = None) -> Harm:
    return Harm(kind, reason, "", "", summary, subject="key" if "{pod}" in summary else None, persists=persists,
                writers=_CNI_WRITERS, quiet=_SANDBOX_RETRY)


_RESTARTS = Persists(lines=3, seconds=120)
_OF_CNI = {harm.kind: harm for harm in (
    _of_cni(CniFault.POD_UNKNOWN, R.PodUnknownToCNI, "The CNI said that pod {pod} does not exist"),
    _of_cni(CniFault.NO_ANNOTATION, R.PodAnnotationMissing,
            "The CNI timed out waiting for the network annotation of pod {pod}"),
    _of_cni(CniFault.PORT_NOT_BOUND, R.PodPortNotBound,
            "The CNI timed out waiting for ovn-controller to bind the port of pod {pod}"),
    _of_cni(CniFault.SERVER_DOWN, R.CNIServerDown, "ovnkube-node did not answer the CNI", _RESTARTS),
    _of_cni(CniFault.MULTUS_DOWN, R.MultusDown, "Multus did not answer the container runtime", _RESTARTS),
    *(_of_cni(fault, R.CNIRequestFailed, f"Pod {{pod}} got no network: {what}")
      for fault, what in cni.WHAT_FAILED.items()),
)}
# Newer releases ask the API as well before they say so, so the pod is most likely gone.
_POD_GONE = _OF_CNI[CniFault.POD_UNKNOWN]._replace(
    kind="cni-pod-gone", severity="info",
    summary="The CNI did not find pod {pod}, which is harmless if it had been deleted")

_RECOVERIES = (
    Recovery("", r"Started (?:\S{1,40} - )?Open vSwitch Database Unit|Starting ovsdb-server\.?$",
             (f"{OVSDB_SERVER}-not-started",)),
    Recovery("", r"Started (?:\S{1,40} - )?Open vSwitch Forwarding Unit|Starting ovs-vswitchd\.?$",
             (f"{VSWITCHD}-not-started", f"{OVSDB_SERVER}-not-started")),
    Recovery("", r"Finished (?:\S{1,40} - )?Configures OVS with", ("bridge-not-configured",)),
    Recovery("", r"\bNodeReady\b|it just became ready", ("network-not-ready",)),
)
# fmt: on
_POD_NETWORKED = Recovery("", "", tuple(harm.kind for harm in _OF_CNI.values() if harm.subject), subject="key")

BY_KIND = {harm.kind: harm for harm in (*_SEARCHED, *_OF_CNI.values(), _POD_GONE)}

_ENTRIES: tuple[Harm | Recovery, ...] = (*_SEARCHED, *_RECOVERIES)
_PATTERNS = [(re.compile(entry.pattern), entry) for entry in _ENTRIES]
# Every line that a pattern matches has one of these. The patterns of the node's start are the slow ones.
_MARKS_OF_START = (
    *("Open vSwitch ", "Configures OVS", ".service: ", "Starting ovs", "Creating empty", "openvswitch module"),
    *("ovsdb-server: ", "ovsdb-tool: ", "no such user", "invalid user: ", "invalid group: ", " limit reached"),
    *("NetworkPluginNotReady", "NodeReady", "just became ready"),
)
MARKS = (*cni.MARKS, *_MARKS_OF_START, "dial tcp", "etcdserver: ", "EtcdMembers")
_OF_CLIENTS = [(pattern, entry) for pattern, entry in _PATTERNS if isinstance(entry, Harm) and entry.writers == CLIENTS]
_QUOTED_POD = re.compile(rf'pods?[ =]"(?:(?P<namespace>{NAME})/)?(?P<pod>{NAME})"')

Found = tuple[Harm | Recovery, dict[str, str]]


def look_up(line: str, vips: Collection[str], writer: str | None) -> Found | None:
    line = line.rstrip()
    for pattern, entry in _PATTERNS if any(mark in line for mark in _MARKS_OF_START) else _OF_CLIENTS:
        if isinstance(entry, Harm) and writer not in (None, *entry.writers):
            continue
        for match in pattern.finditer(line):
            fields = {name: value for name, value in match.groupdict().items() if value}
            if "target" not in fields or fields["target"] in vips:
                return entry, fields
    return None


def cni_result(line: str) -> Found | None:
    fault = cni.classify_cni_error(line)
    if fault is None:
        return (_POD_NETWORKED, _pod_in(line)) if " ADD finished " in line and line.rstrip().endswith("<nil>") else None
    is_gone = fault is CniFault.POD_UNKNOWN and ("waiting for pod after" in line or ("failed to get pod " in line
                                                 and "annotation" not in line))  # fmt: skip
    return _POD_GONE if is_gone else _OF_CNI[fault], _pod_in(line)


def _pod_in(line: str) -> dict[str, str]:
    if key := cni.pod_of_request(line):
        return {"key": key, **dict(zip(("namespace", "pod"), key.split("/"), strict=True))}
    quoted = _QUOTED_POD.search(line)
    fields = {name: value for name, value in quoted.groupdict().items() if value} if quoted else {}
    return fields | {"key": "/".join(fields.values())}
