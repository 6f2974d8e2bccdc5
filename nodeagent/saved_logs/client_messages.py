"""What any program logs when it cannot reach the API or the cluster's DNS, in the words of the common libraries."""

import re
from collections.abc import Collection
from contextlib import suppress
from ipaddress import ip_address

from nodeagent.logs.entries import Found, Harm, Persists
from nodeagent.logs.writers import KUBELET, MULTUS, OTHER, OVNKUBE
from nodeagent.model.addresses import DEFAULT_VIP, join_host_port, split_host_port
from nodeagent.model.reasons import Reason as R

# The defaults of OpenShift, MicroShift, kubeadm and upstream's own scripts.
USUAL_VIPS = (DEFAULT_VIP, "[fd02::1]:443", "10.43.0.1:443", "10.96.0.1:443", "[fd00:10:96::1]:443", "172.16.1.1:443")
CLIENTS = (OTHER, OVNKUBE, MULTUS, KUBELET)
RETRY = 120.0  # a client of the API tries again within a minute and a half
_FROM_API_TO_DNS = 9  # they have the first and the tenth address of the service range

_HOST = r"\[?(?P<host>[\d.]{7,15}|[\da-f]{1,4}:[\da-f:]{2,40})\]?"
_PORT = r"(?P<port>\d{1,5})\b"
# How each library names the server before it says what went wrong.
_ATTEMPTS = (
    rf"dial (?:tcp|udp)[46]? (?:\S{{1,60}}->)?{_HOST}:{_PORT}: (?:connect: )?",  # Go
    rf"ConnectionPool\(host='{_HOST}', port={_PORT}\): .{{0,600}}?",  # Python
    rf"onnect to /?{_HOST}(?: port |:){_PORT}[^:]{{0,80}}(?:\[\S{{1,100}}\] failed)?: ",  # curl and Java
    rf"communications error to {_HOST}#{_PORT}: ",  # dig
    # Go again. A name outside the cluster also times out when only the DNS pods' own upstream is slow.
    rf"lookup (?:[\w-]{{1,63}}|\S{{1,200}}\.svc(?:\.\S{{0,100}})?|(?=.{{1,400}}(?:refused|no route))\S{{1,253}}) "
    rf"on {_HOST}:{_PORT}: (?:read|write) (?:udp|tcp) \S{{1,120}} (?:read: |write: )?",
)
_SILENCE = (
    r"(?P<error>i/o timeout|(?:(?:[Cc]onnect(?:ion)?|Operation) )?(?<!Read )timed out|Timeout was reached"
    r"|[Nn]o route to host|[Nn]etwork is unreachable|host unreachable)"
)
_URL = rf"https://{_HOST}(?::{_PORT})?(?:/\S{{0,2000}}?)?\"?: net/http: "
_DARK = (
    *(attempt + _SILENCE for attempt in _ATTEMPTS),
    rf"{_URL}(?P<error>request canceled while waiting for connection)",
    rf"connect (?P<error>ETIMEDOUT|EHOSTUNREACH|ENETUNREACH) {_HOST}:{_PORT}",  # Node.js
)
_REFUSED = (
    *(f"{attempt}(?P<error>[Cc]onnection refused)" for attempt in _ATTEMPTS),
    rf"connect (?P<error>ECONNREFUSED) {_HOST}:{_PORT}",
)
_ETCD = {"namespace": "openshift-etcd"}
_LASTS = Persists(lines=3, seconds=30)

# fmt: off
_VIP_DARK = Harm("vip-dark", R.ServiceVIPUnreachable, "", "",
                 "A client could not reach the service VIP {target}: {error}", "critical", "target",
                 writers=CLIENTS, quiet=RETRY)
# OVN refuses for a service with no endpoints, so the fault may lie with the API servers.
_VIP_REFUSED = _VIP_DARK._replace(kind="vip-refused", severity="warning",
                                  summary="A client's connection to the service VIP {target} was refused")
# Any one query can be lost.
_DNS_DARK = _VIP_DARK._replace(kind="dns-dark", reason=R.ClusterDNSUnreachable, persists=_LASTS,
                               summary="A client got no answer from the cluster's DNS at {target}: {error}")
_BY_SERVER = (
    *((re.compile(pattern), _VIP_DARK) for pattern in _DARK),
    *((re.compile(pattern), _VIP_REFUSED) for pattern in _REFUSED),
)
_SEARCHED = (
    # A host with only IPv4 says this of every IPv6 address that it tries.
    Harm("no-route", R.DefaultRouteMissing, "",
         r"dial (?:tcp|udp)4? (?P<destination>[\d.]{7,15}):\d{1,5}: connect: network is unreachable",
         "The node had no route to {destination}", writers=(KUBELET,), quiet=RETRY),
    Harm("api-name-unresolved", R.APIServerNameUnresolved, "",
         r"lookup (?P<name>api-int\.[\w.-]{1,245})(?: on \S{1,60})?: (?P<error>no such host|server misbehaving)",
         "The API server's name {name} did not resolve: {error}",
         persists=_LASTS, writers=(KUBELET, OVNKUBE, MULTUS), quiet=RETRY),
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
# fmt: on
BY_KIND = {harm.kind: harm for harm in (_VIP_DARK, _VIP_REFUSED, _DNS_DARK, *_SEARCHED)}
_PATTERNS = [(re.compile(harm.pattern), harm) for harm in _SEARCHED]

# Every line that a pattern matches has one of these.
_MARKS_OF_SERVERS = ("dial ", "ConnectionPool(", "onnect to ", "connect E", "waiting for connection", "#53: ", ":53: ")
MARKS: tuple[re.Pattern[str] | str, ...] = (
    *_MARKS_OF_SERVERS,
    *("lookup api-int", "host-etcd", re.compile(r"etcd-endpoints\W? not found"), "etcdserver: ", "EtcdMembersDegraded"),
)


def look_up(line: str, vips: Collection[str], writer: str | None) -> Found | None:
    if writer not in (None, *CLIENTS):
        return None
    for pattern, harm in _BY_SERVER if any(mark in line for mark in _MARKS_OF_SERVERS) else ():
        for match in pattern.finditer(line):
            host, port = match["host"], match["port"] or "443"
            target = join_host_port(host, port)
            if target in vips or (port == "53" and _is_cluster_dns(host, vips)):
                return harm if target in vips else _DNS_DARK, {"target": target, "error": match["error"]}
    for pattern, harm in _PATTERNS:
        if writer in (None, *harm.writers) and (found := pattern.search(line)):
            return harm, found.groupdict()
    return None


def _is_cluster_dns(host: str, vips: Collection[str]) -> bool:
    with suppress(ValueError):
        first = str(ip_address(host) - _FROM_API_TO_DNS)
        return any(split_host_port(vip)[0] == first for vip in vips)
    return False
