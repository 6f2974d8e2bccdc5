"""Saying what an observation is about, so that it explains, and is explained by, only faults of the same thing."""

from collections.abc import Collection, Iterable

from nodeagent.checks.layout import bare_address
from nodeagent.model.addresses import literal_address
from nodeagent.model.facts import Pod, Probe
from nodeagent.model.report import Subject
from nodeagent.model.snapshot import Snapshot
from nodeagent.model.topology import pod_port_id


def about_families(*versions: int) -> Subject:
    return Subject(families=frozenset(versions))


def about_pods(pods: Iterable[Pod]) -> Subject:
    ports = {pod.key: pod_port_id(pod) for pod in pods}
    return Subject(pods=frozenset(ports), ports=frozenset(ports.values()))


def about_ports(ports: Collection[str]) -> Subject:
    """Logical ports, and the pods that they belong to. mp0's belongs to none, and the host reaches every pod by it."""
    pods = (port.replace("_", "/", 1) for port in ports)
    return Subject(pods=frozenset(pods if all("_" in port for port in ports) else ()), ports=frozenset(ports))


def about_the_api(snapshot: Snapshot) -> Subject:
    """The family of its servers. Where only its name is known, that of its first VIP."""
    paths = snapshot.facts.api_paths.value
    if paths is None:
        return Subject()
    servers = about_probes(paths.servers)
    return Subject(families=servers.families or about_probes(paths.vips[:1]).families)


def about_the_underlay(snapshot: Snapshot) -> Subject:
    """The family that tunnels have between the machines, whichever they carry."""
    switch = snapshot.facts.switch.value
    ends = about_probes(map(Probe, switch.encap_ips if switch else ()))
    return Subject(families=ends.families) if ends.families else about_the_api(snapshot)


def about_probes(probes: Iterable[Probe]) -> Subject:
    """Their packets and address families. A target that is a name has neither."""
    addresses = [ip for probe in probes if (ip := literal_address(bare_address(probe)))]
    return Subject(families=frozenset(ip.version for ip in addresses), packets=frozenset(map(str, addresses)))
