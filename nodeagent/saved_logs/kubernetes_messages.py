"""What ovnkube, the kubelet, client-go and the etcd operator log. On a node, live state tells these faults."""

import re
from collections.abc import Collection

from nodeagent.logs import cni
from nodeagent.logs.cni import CniFault
from nodeagent.logs.entries import Harm, Persists
from nodeagent.model.addresses import DEFAULT_VIP
from nodeagent.model.reasons import Reason as R

# The defaults of OpenShift, MicroShift, kubeadm and upstream's own scripts.
USUAL_VIPS = (DEFAULT_VIP, "[fd02::1]:443", "10.43.0.1:443", "10.96.0.1:443", "[fd00:10:96::1]:443", "172.16.1.1:443")

_NAME = r"[a-z0-9](?:[a-z0-9.-]{0,251}[a-z0-9])?"
_DIAL = r"dial tcp[46]? (?:\S{1,60}->)?(?P<target>\S{1,50}:\d{1,5}): (?:connect: )?"
_ETCD = {"namespace": "openshift-etcd"}

# fmt: off
_SEARCHED = (
    Harm("vip-dark", R.ServiceVIPUnreachable, "",
         rf"{_DIAL}(?P<error>i/o timeout|connection timed out|no route to host|network is unreachable)",
         "A client could not reach the service VIP {target}: {error}", "critical", "target"),
    # OVN refuses for a service with no endpoints, so the fault may lie with the API servers.
    Harm("vip-refused", R.ServiceVIPUnreachable, "", rf"{_DIAL}(?P<error>connection refused)",
         "A client's connection to the service VIP {target} was refused", subject="target"),
    Harm("annotation-write-failed", R.PodAnnotationMissing, "",
         r"(?:ailed to set|rror in setting|ailed to update) annotations? on pod "
         rf"(?!.{{0,800}}(?:not found|has been modified))(?:(?:(?P<namespace>{_NAME})/)?(?P<pod>{_NAME}))?",
         "OVN-Kubernetes could not write the network annotation of pod {pod}", subject="pod"),
    Harm("etcd-endpoints-missing", R.EndpointsRecreated, "",
         r"""endpoints ["']?(?P<name>host-etcd(?:-2)?)["']? not found""",
         "The endpoints openshift-etcd/{name} did not exist. No node's network is at fault",
         evidence=_ETCD | {"kind": "endpoints"}),
    Harm("etcd-configmap-missing", R.EndpointsRecreated, "",
         r"""configmaps? ["']?(?P<name>etcd-endpoints)["']? not found""",
         "The configmap openshift-etcd/{name} did not exist. No node's network is at fault",
         evidence=_ETCD | {"kind": "configmap"}),
    # These happen on healthy clusters too, at a change of leader, in an upgrade, or as a node joins.
    Harm("etcd-timeout", R.EtcdUnavailable, "", r"etcdserver: (?P<error>request timed out|no leader)",
         "A request to etcd failed: {error}", "info"),
    Harm("etcd-degraded", R.EtcdUnavailable, "", r"EtcdMembersDegraded: (?P<members>\d{1,2} of \d{1,2}) members are av",
         "Only {members} etcd members were available", "info"),
    Harm("subnet-awaited", R.NodeSubnetMissing, "",
         rf"aiting for node (?P<node>{_NAME}) to start, no annotation found on node for subnet",
         "ovnkube-node waited for a subnet for node {node}", subject="node",
         persists=Persists(lines=3, seconds=300, at_end_of_log="info")),
)

_OF_CNI = {harm.kind: harm for harm in (
    Harm(CniFault.POD_UNKNOWN, R.PodUnknownToCNI, "", "", "The CNI said that pod {pod} does not exist", subject="pod"),
    Harm(CniFault.NO_ANNOTATION, R.PodAnnotationMissing, "", "",
         "The CNI timed out waiting for the network annotation of pod {pod}", subject="pod"),
    Harm(CniFault.PORT_NOT_BOUND, R.PodPortNotBound, "", "",
         "The CNI timed out waiting for ovn-controller to bind the port of pod {pod}", subject="pod"),
    Harm(CniFault.SERVER_DOWN, R.CNIServerDown, "", "", "ovnkube-node did not answer the CNI",
         persists=Persists(lines=3, seconds=120)),
)}
# Newer releases ask the API as well before they say so, so the pod is most likely gone.
_POD_GONE = Harm("cni-pod-gone", R.PodUnknownToCNI, "", "",
                 "The CNI did not find pod {pod}, which is harmless if it had been deleted", "info", "pod")
# fmt: on

BY_KIND = {harm.kind: harm for harm in (*_SEARCHED, *_OF_CNI.values(), _POD_GONE)}

_PATTERNS = [(re.compile(harm.pattern), harm) for harm in _SEARCHED]
# Every line that a pattern matches has one of these.
MARKS = (*cni.MARKS, "dial tcp", " on pod ", "etcdserver: ", "EtcdMembers", "for subnet")
_QUOTED_POD = re.compile(rf'pods?[ =]"(?:(?P<namespace>{_NAME})/)?(?P<pod>{_NAME})"')
# The headers of klog, of logrus, and of OVS's daemons in Python.
_HEADER = re.compile(
    r" \d\d:\d\d:\d\d\.\d{6} {1,9}\d{1,9} \S{1,80}:\d{1,6}\] | level=\w{1,7} msg=| \| (?:INFO|WARN|ERR) \| "
)


def has_known_header(lines: str) -> bool:
    return _HEADER.search(lines) is not None


def without_header(line: str) -> str:
    header = _HEADER.search(line, 0, 400)
    return line[header.end() if header else 0 :].strip()


def identity(line: str) -> str | None:
    """What a klog line has in common with its copy in another file, and with no other line."""
    header = _HEADER.search(line, 0, 400)
    return line[header.start() :].rstrip() if header and header[0].endswith("] ") else None


def look_up(line: str, vips: Collection[str]) -> tuple[Harm, dict[str, str]] | None:
    return _cni_error(line) or _searched(line, vips)


def _searched(line: str, vips: Collection[str]) -> tuple[Harm, dict[str, str]] | None:
    for pattern, harm in _PATTERNS:
        for match in pattern.finditer(line):
            fields = {name: value for name, value in match.groupdict().items() if value}
            if "target" not in fields or fields["target"] in vips:
                return harm, fields
    return None


def _cni_error(line: str) -> tuple[Harm, dict[str, str]] | None:
    fault = cni.classify_cni_error(line)
    if fault not in _OF_CNI:
        return None
    harm = _POD_GONE if fault is CniFault.POD_UNKNOWN and "waiting for pod after" in line else _OF_CNI[fault]
    if pod := cni.pod_of_request(line):
        return harm, dict(zip(("namespace", "pod"), pod.split("/"), strict=True))
    quoted = _QUOTED_POD.search(line)
    return harm, {name: value for name, value in quoted.groupdict().items() if value} if quoted else {}
