"""Each running pod's annotation, OVS port and port binding, and the addresses on each switch."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from nodeagent.model.addresses import literal_address
from nodeagent.model.facts import INTEGRATION_BRIDGE, Interface, Pod
from nodeagent.model.facts.audits import Difference
from nodeagent.model.facts.fact import current
from nodeagent.model.reasons import Reason
from nodeagent.model.report import MAX_SUBJECTS
from nodeagent.model.text import listed
from nodeagent.ovn import names
from nodeagent.ovn.audits.frame import Compared, Given, Reading, audit, held, holder, needed, select
from nodeagent.ovn.audits.rows import Binding, PlacedChassis, bare, family, parsed, ports_of
from nodeagent.ovn.names import DEFAULT_NETWORK
from nodeagent.ovn.rows import key
from nodeagent.ovn.tables import Datapath, LogicalSwitch, SwitchPort

_VIRTUAL_MACHINE = "virt-launcher-"  # how the names of KubeVirt's pods begin


class _SecuredBinding(Binding, frozen=True):
    port_security: tuple[str, ...] = ()  # each reads "MAC ADDRESS..."


class _SwitchedPort(SwitchPort, frozen=True):
    enabled: bool = True  # the southbound database does not say


class _Attachment(NamedTuple):
    """One entry of a pod's annotation."""

    pod: Pod
    nad: str
    addresses: tuple[str, ...]

    @property
    def port(self) -> str:
        return names.pod_port(self.pod.namespace, self.pod.name, self.nad)


class _Problem(NamedTuple):
    words: str
    expected: str
    actual: str = "none"
    remedy: Mapping[str, str] = {}  # the values that its own step needs


def _attachments(pods: Iterable[Pod]) -> Iterator[_Attachment]:
    for pod in pods:
        if pod.annotated and not pod.has_other_default_network:
            yield _Attachment(pod, DEFAULT_NETWORK, pod.addresses)
        yield from (_Attachment(pod, *each) for each in pod.attachments)


@audit(north=(_SwitchedPort,), south=(_SecuredBinding, PlacedChassis), facts=("pods", "switch", "networks"))
def pod_bindings(given: Given) -> Reading[Compared]:
    """Of all networks at once, since a port's name comes from the annotation alone."""
    pods = needed(given.facts.pods, "the list of pods").networked
    # A must-gather has no OVS database. One that was read before must not seem to have been mended.
    switch = given.facts.switch.value and needed(given.facts.switch, "the list of OVS's ports")
    interfaces: dict[str | None, list[Interface]] = defaultdict(list)
    for interface in switch.interfaces if switch else ():
        if interface.bridge == INTEGRATION_BRIDGE:
            interfaces[interface.iface_id].append(interface)
    rows = yield from select(_SecuredBinding, ("type", "==", ""))
    off = yield from select(_SwitchedPort, ("enabled", "==", False))
    disabled = {row.name: uuid for uuid, row in off.items()}
    chassis = yield from held(PlacedChassis, {row.chassis for row in rows.values() if row.chassis})
    bindings = {row.logical_port: (uuid, row) for uuid, row in rows.items()}
    networks = {DEFAULT_NETWORK, *(network.name for network in given.facts.networks.value or ())}
    by_nad = {row.nad: row.network for row in rows.values()}
    compared, differences = set(), []
    for attachment in _attachments(pods):
        (uuid, binding), plugged = bindings.get(attachment.port, ("", None)), interfaces[attachment.port]
        named = (*(each.network for each in plugged), by_nad.get(attachment.nad), *names.networks_of(attachment.nad))
        # A network that is gone was deleted by its owner, under a pod that still runs.
        if (network := next((name for name in named if name in networks), None)) is None:
            continue
        compared.add(attachment.pod.key)
        problem = _in_ovs(attachment, plugged) if switch else None
        # Both of a migrating virtual machine's pods run, while one port is disabled or bound to the other node.
        if not problem and not attachment.pod.migratable:
            problem = _in_ovn(attachment, binding, chassis.get(binding.chassis) if binding else None)
            if not problem and attachment.port in disabled:
                uuid = disabled[attachment.port]
                problem = _Problem("has a port that is disabled in OVN", "enabled", "disabled", {"enable": "yes"})
        if problem:
            differences.append(_broken(attachment, network, problem, uuid))
    is_total = len(compared) > 1 and compared == {d.pods[0] for d in differences if d.network == DEFAULT_NETWORK}
    return Compared(len(compared), [replace(each, is_total=is_total) for each in differences])


def _in_ovs(attachment: _Attachment, plugged: list[Interface]) -> _Problem | None:
    """A sandbox that was replaced can leave a second port behind."""
    working = [each for each in plugged if not each.error]
    if not plugged:
        return _Problem("has no port in OVS", f"an interface on {INTEGRATION_BRIDGE} with iface-id {attachment.port}")
    if not working:
        return _Problem("has an OVS port whose link is gone", f"the link {plugged[0].name}", plugged[0].error or "")
    if all(each.is_down for each in working):
        link = working[0].name
        return _Problem("has an OVS port whose link is down", f"{link} up", "down", {"down_link": link})
    written = [each.ip_addresses.split(",") if each.ip_addresses else None for each in working]
    # A running pod keeps its one family when the cluster gains a second.
    if all(each and not set(map(bare, each)) <= set(attachment.addresses) for each in written) and attachment.addresses:
        words = "has another address on its OVS port than in its annotation"
        return _Problem(words, listed(attachment.addresses), working[0].ip_addresses or "")
    return None


def _in_ovn(attachment: _Attachment, binding: _SecuredBinding | None, chassis: PlacedChassis | None) -> _Problem | None:
    """`up` and `ovn-installed` stay true when a port is unbound, so they prove nothing."""
    if binding is None:
        return _Problem("has no port in OVN", f"the port binding {attachment.port}")
    if not set(attachment.addresses) <= set(map(bare, binding.addresses)):
        words = "has another address in OVN than in its annotation"
        return _Problem(words, listed(attachment.addresses), listed(binding.addresses) or "none")
    if chassis is None or chassis.is_remote == "true":
        actual = f"bound to {chassis.hostname}" if chassis else "unbound"
        return _Problem("has a port that is not bound to this node", "bound to this node's chassis", actual)
    own = next((entry for entry in binding.mac if ":" in entry), None)
    is_plain = not binding.port_security or own in binding.port_security  # which saves parsing
    if own and not is_plain and not _is_allowed(own.split()[0], attachment.addresses, binding.port_security):
        words = "has a port whose port security in OVN does not allow its addresses"
        return _Problem(words, own, listed(binding.port_security), {"allow": own})
    return None


def _is_allowed(mac: str, addresses: Iterable[str], port_security: Iterable[str]) -> bool:
    """An entry with only a MAC allows any address, and one that names a subnet allows all of it: ovn-nb(5)."""
    entries = [words for each in port_security if mac.lower() in (words := each.lower().replace(",", " ").split())]
    allowed = [[ip for word in words if (ip := parsed(word))] for words in entries]

    def is_listed(text: str) -> bool:
        ip = literal_address(text)
        listing = (each for entry in allowed for each in entry)
        return any(ip == each.ip or (each.ip == each.network[0] and ip and ip in each.network) for each in listing)

    return bool(entries) and (not all(allowed) or all(map(is_listed, addresses)))


def _broken(attachment: _Attachment, network: str, problem: _Problem, row: str) -> Difference:
    pod = attachment.pod
    return Difference(
        Reason.PodPortBroken,
        f"Pod {pod.key}",
        problem.words,
        problem.expected,
        problem.actual,
        pods=(pod.key,),
        ports=(attachment.port,),
        evidence={"namespace": pod.namespace, "pod": pod.name, "port": attachment.port, **problem.remedy},
        network=network,
        pod_scheduled_at=pod.scheduled_at,
        rows=(row or pod.key,),
    )


class _AddressedSwitch(LogicalSwitch, frozen=True):
    subnet: str | None = key("other_config", "subnet")
    ipv6_prefix: str | None = key("other_config", "ipv6_prefix")


@audit(north=(_AddressedSwitch,), south=(Datapath, Binding), facts=("pods",), on=lambda network: True)
def unique_addresses(given: Given) -> Reading[Compared]:
    """Only an address that a port on this node holds, so that one fault does not mark every node of a network."""
    name = given.names.pods_switch(given.network.topology)
    if given.network.topology != "layer3":
        switch = yield from holder(_AddressedSwitch, name, given.network)
        if not (switch and (switch.subnet or switch.ipv6_prefix)):  # its users choose the addresses
            return Compared()
    ports = yield from ports_of(name)
    holders: dict[str, dict[str, Binding]] = defaultdict(dict)
    for uuid, port in ports.items():
        for address in port.addresses if port.type in ("", "remote") else ():
            holders[bare(address)][uuid] = port
    known = current(given.facts.pods)
    pods = {pod.key: pod for pod in (known.networked if known else ())}
    shared = ((address, rows) for address, rows in holders.items() if len(rows) > 1 and _is_clash(rows.values()))
    return Compared(len(holders), [_held_twice(address, rows, pods) for address, rows in shared])


def _is_clash(ports: Iterable[Binding]) -> bool:
    """The two pods of a migrating virtual machine share its address. Their names differ only in a random end."""
    owners, is_local = set(), False
    for port in ports:
        is_machine = port.logical_port.rpartition("_")[2].startswith(_VIRTUAL_MACHINE)
        owners.add(port.logical_port[:-5] if is_machine else port.logical_port)
        is_local |= port.type == ""
    return is_local and len(owners) > 1


def _held_twice(address: str, rows: dict[str, Binding], pods: dict[str, Pod]) -> Difference:
    ports = sorted(row.logical_port for row in rows.values())
    of_pods = (port for port in ports if not names.is_management_or_router_port(port))
    keys = [key for key in map(names.pod_of_port, of_pods) if key]
    newest = max((pods[key] for key in keys if key in pods), key=lambda pod: pod.scheduled_at, default=None)
    return Difference(
        Reason.DuplicatePodAddress,
        f"Address {address}",
        f"is on the ports {listed(ports)}, and only one of them gets its packets",
        "one port",
        listed(ports),
        pods=tuple(keys[:MAX_SUBJECTS]),
        ports=tuple(ports[:MAX_SUBJECTS]),
        families=(family(address),),
        evidence={"address": address} | ({"namespace": newest.namespace, "pod": newest.name} if newest else {}),
        pod_scheduled_at=newest.scheduled_at if newest else None,
        rows=tuple(rows),
    )
