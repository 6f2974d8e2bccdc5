"""A sosreport's files, and from them the facts of its node."""

import re
import time
from datetime import UTC, timedelta, timezone
from typing import Any

import msgspec
from msgspec.structs import replace

from nodeagent.archive.identity import HOSTNAME, LINKS
from nodeagent.archive.layouts import SOSREPORT, SOSREPORT_PROC_NET, SOSREPORT_TIMES
from nodeagent.inspection import command_output
from nodeagent.inspection.audits import audit_node
from nodeagent.inspection.collected import Collected, Member, no_facts
from nodeagent.inspection.host_records import kernel_from, switch_from, tables_from_listings
from nodeagent.inspection.host_tables import SavedTables, rules_in, vrfs_in
from nodeagent.inspection.ovn_records import NorthboundFile, SouthboundFile, read_northbound, read_southbound
from nodeagent.inspection.ovsdb_file import Rows, read_database
from nodeagent.logs.writers import OVNKUBE
from nodeagent.model import annotations, topology
from nodeagent.model.addresses import interface_address
from nodeagent.model.facts import (
    MAIN_TABLE,
    MANAGEMENT_PORT,
    Bond,
    Count,
    Drops,
    Fact,
    Facts,
    HostNetworks,
    Kernel,
    Link,
    Log,
    Node,
    NodeLookup,
    Process,
    Processes,
    Route,
    Rule,
    Southbound,
    Switch,
    Sysctls,
)
from nodeagent.model.snapshot import Snapshot, Thresholds
from nodeagent.ovn.switch import SwitchView
from nodeagent.ovn.tables import NORTHBOUND, SOUTHBOUND, SWITCH_DATABASE
from nodeagent.ovn.views import columns
from nodeagent.sources.kernel.proc_net import bonds_under, drop_totals
from nodeagent.sources.kernel.sysctls import read_sysctls
from nodeagent.sources.kernel.tables import sought_for

NOT_OVN = "the node does not run OVN-Kubernetes"
_ROUTES = {
    4: "sos_commands/networking/ip_route_show_table_all",
    6: "sos_commands/networking/ip_-6_route_show_table_all",
}
_RULES = r"sos_commands/networking/ip_-([46])_rule(?:_list)?"
_SYSCTLS = "sos_commands/kernel/sysctl_-a"
_VSCTL = r"sos_commands/openvswitch/(?:[\w-]+\.)?ovs-vsctl_(?:-t_5_)?"
_SOUTHBOUND = "var/lib/ovn-ic/etc/ovnsb_db.db"
_NORTHBOUND = "var/lib/ovn-ic/etc/ovnnb_db.db"
_POD_LOGS = r"var/log/pods/(?:openshift-)?ovn-kubernetes_ovnkube-node-[^/]+"
_CONTAINERS = "ovn-controller|ovnkube-controller|ovnkube-node|[ns]bdb"
_SHORT_ID = 13
_COLLECTING = 300.0  # seconds for which sos may have run before it noted the time
_PROC_FILES = "stat/(?:nf_conntrack|arp_cache|ndisc_cache)|xfrm_stat|vlan/config|bonding/[^/]+"
_MAX_PROC_FILE, _MAX_PROC_FILES = 1 << 18, 64


class Sosreport(Collected):
    kind = SOSREPORT

    def __init__(self, root: str) -> None:
        super().__init__(root)
        self.node_name = ""  # set once the Nodes of any must-gather are known
        self._sees_host = False
        self._zone = UTC
        self._links: dict[str, Link] = {}
        self._routes: dict[int, list[Route]] = {}
        self._vrfs: dict[str, tuple[str, int]] = {}
        self._rules: dict[int, list[Rule]] = {}
        self._sysctls: dict[str, int] = {}
        self._proc_net: dict[str, str] = {}
        self._processes: list[command_output.Listed] | None = None
        self._recorded_switch: Switch | None = None
        self._listings: dict[str, Rows] = {}
        self._bridges: dict[str, list[list[str]]] | None = None
        self._northbound: NorthboundFile | None = None
        self._southbound: SouthboundFile | None = None
        self._containers: dict[str, str] = {}  # the ID of each of OVN's running containers, by its name
        self._container_logs: dict[str, str] = {}  # the names of their files, by ID

    # --- Reading

    def _read_times(self, member: Member) -> None:
        self.read(member.name, text := member.text())
        if zone := re.search(r"Time zone: .{1,80}, ([+-])([01]\d)([0-5]\d)\)", text):
            self._zone = timezone(timedelta(hours=int(zone[1] + zone[2]), minutes=int(zone[1] + zone[3])))

    def _read_links(self, member: Member) -> None:
        self.read(member.name, text := member.text())
        self._links = command_output.links_in(text)
        self._vrfs = vrfs_in(text)

    def _read_rules(self, member: Member, version: str) -> None:
        self._rules[int(version)] = rules_in(member.text(), int(version))

    def _read_routes(self, member: Member) -> None:
        version = 6 if member.name == _ROUTES[6] else 4
        self._routes[version] = command_output.routes_in(member.text(), version)

    def _read_sysctls(self, member: Member) -> None:
        every = command_output.sysctls_in(member.text())
        kept = (f"/{MANAGEMENT_PORT}/", "/all/", "netfilter/")
        self._sysctls = {name: value for name, value in every.items() if any(part in name for part in kept)}

    def _read_proc_net(self, member: Member, name: str) -> None:
        text = member.text()
        if len(text) > _MAX_PROC_FILE or len(self._proc_net) >= _MAX_PROC_FILES:
            raise ValueError("the kernel writes no such file")
        drop_totals({name: text}.get)  # so that a damaged file costs only its own counter
        self._proc_net[name] = text

    def _read_processes(self, member: Member) -> None:
        text = member.text()
        # Only the host's own list has kernel threads. In any other, a daemon's absence proves nothing.
        self._processes, self._sees_host = command_output.processes_in(text), "[kthreadd]" in text

    def _read_switch_database(self, member: Member) -> None:
        database = read_database(member.content, SWITCH_DATABASE, columns(SwitchView()))
        if database.problem or not member.is_whole():
            raise ValueError(database.problem or "it is cut short")
        self._recorded_switch = switch_from(database.tables)

    def _read_listing(self, member: Member, table: str) -> None:
        self._listings[table.lower()] = command_output.rows_in(member.text())

    def _read_bridges(self, member: Member) -> None:
        self._bridges = command_output.bridges_in(member.text())

    def _read_northbound(self, member: Member) -> None:
        self._northbound = read_northbound(member)

    def _read_southbound(self, member: Member) -> None:
        self._southbound = read_southbound(member)

    def _read_containers(self, member: Member) -> None:
        for identity, name, pod in command_output.running_containers_in(member.text()):
            if re.fullmatch(_CONTAINERS, name) and pod.startswith("ovnkube-node-") == bool(pod):
                self._containers.setdefault(name, identity[:_SHORT_ID])

    def _note_container_log(self, member: Member, identity: str) -> None:
        self._container_logs[identity[:_SHORT_ID]] = member.name

    def stand_ins(self) -> dict[str, str]:
        """Where sos left /var/log/pods out, `crictl logs` has the same lines."""
        has_pod_logs = any(re.search(_POD_LOGS, file.path) for file in self.logs.files)
        return {
            f"var/log/pods/openshift-ovn-kubernetes_ovnkube-node-crictl_0/{name}/0.log": self._container_logs[identity]
            for name, identity in self._containers.items()
            if identity in self._container_logs and not has_pod_logs
        }

    readers = (
        ("|".join(SOSREPORT_TIMES), _read_times),
        (HOSTNAME, Collected.read_about_itself),
        (LINKS, _read_links),
        ("|".join(_ROUTES.values()), _read_routes),
        (_RULES, _read_rules),
        (_SYSCTLS, _read_sysctls),
        (f"{SOSREPORT_PROC_NET}/({_PROC_FILES})", _read_proc_net),
        (r"sos_commands/process/ps_axo_[^/]*lstart[^/]*", _read_processes),
        (r"(?:etc|var/lib)/openvswitch/conf\.db", _read_switch_database),
        (rf"{_VSCTL}list_(?i:(Open_vSwitch|Bridge|Interface))", _read_listing),
        (rf"{_VSCTL}show", _read_bridges),
        (_NORTHBOUND, _read_northbound),
        (_SOUTHBOUND, _read_southbound),
        (r"var/log/(?:openvswitch|ovn)/(?:ovs-vswitchd|ovsdb-server|ovn-controller)\.log[^/]*", Collected.read_log),
        (r"sos_commands/openvswitch/journalctl_[^/]*_(?:ovs-vswitchd|ovsdb-server)", Collected.read_log),
        (rf"{_POD_LOGS}/(?:{_CONTAINERS})/[^/]+", Collected.read_log),
        ("sos_commands/crio/crictl_ps_-a", _read_containers),
        (r"sos_commands/crio/containers/(?:logs/)?crictl_logs_-t_([0-9a-f]{13,64})", _note_container_log),
    )

    # --- Once all is read

    @property
    def has_records(self) -> bool:
        return bool(self.host or self._links or self._routes or self._listings or self.times or self._sysctls)

    @property
    def ended_at(self) -> float | None:
        return max(self.times, default=None)

    @property
    def names(self) -> list[str]:
        """What its Node may be called, the surest first: ovnkube names mp0's logical port after it."""
        prefix, interfaces = topology.management_port_id(""), self._switch().value
        ports = (port for port in (interfaces.interfaces if interfaces else ()) if port.name == MANAGEMENT_PORT)
        names = [*((port.iface_id or "").removeprefix(prefix) for port in ports), self.host]
        return [name for name in names if name] or [self.root.rpartition("/")[2]]

    def snapshot(self, name: str, node: Fact[NodeLookup] | None = None) -> Snapshot:
        """`node` is from a must-gather."""
        logs: dict[tuple[str, str], Log] = {}
        if self.ended_at:
            logs = self.logs.facts(self.ended_at, lambda place, host: name, Thresholds().log_window)
        ovs, southbound = self._switch(), self._southbound_of(name)
        node = node if node and node.value else self._node_as_in_ovn(name, southbound)
        has_port = ovs.value and any(port.name == MANAGEMENT_PORT for port in ovs.value.interfaces)
        if self._links and not (MANAGEMENT_PORT in self._links or has_port or node.value or (name, OVNKUBE) in logs):
            return Snapshot(name, self.ended_at or time.time(), no_facts(NOT_OVN))
        kernel = self._kernel(node.value.node if node.value else None, ovs.value)
        facts = replace(
            no_facts(self.cannot_tell()),
            node=node,
            kernel=kernel,
            sysctls=self._sysctl_fact(),
            drops=self._drops(),
            bonds=self._bonds(kernel.value),
            processes=self._process_fact(),
            switch=ovs,
            southbound=southbound,
            host_networks=self._host_networks(node.value.node if node.value else None, ovs.value, kernel),
            **self.log_facts(logs, name),
        )
        return Snapshot(name, self.ended_at or time.time(), self._with_audits(name, facts))

    def _with_audits(self, name: str, facts: Facts) -> Facts:
        north, south = self._northbound, self._southbound
        if not (north and south and name in north.by_node and all(f.is_usable(self.ended_at) for f in (north, south))):
            return replace(facts, audits=self.lacks("this node's own two OVN databases"))
        since = min(self.times, default=0) - Thresholds().pod_grace - _COLLECTING
        facts = replace(facts, networks=Fact(north.networks))
        rows = {NORTHBOUND: north.audited_rows, SOUTHBOUND: south.audited_rows}
        return replace(facts, audits=audit_node(name, facts, rows, lambda changed_at: changed_at > since))

    def _host_networks(self, node: Node | None, ovs: Switch | None, kernel: Fact[Kernel]) -> Fact[HostNetworks]:
        if not (ovs and kernel.value and self._rules.keys() >= self._routes.keys()) or self.is_obfuscated:
            return self.lacks("the host's links, routes and rules")
        routes = [route for routes in self._routes.values() for route in routes]
        rules = [rule for rules in self._rules.values() for rule in rules]
        return Fact(SavedTables(self._links, self._vrfs, routes, rules).host_networks(sought_for(node, ovs)))

    def _southbound_of(self, name: str) -> Fact[Southbound]:
        if self._southbound is None:
            return self.lacks("a southbound database", _SOUTHBOUND)
        return self._southbound.fact(name, self.ended_at)

    def _node_as_in_ovn(self, name: str, southbound: Fact[Southbound]) -> Fact[NodeLookup]:
        """OVN's router has an address in each of the Node's subnets, so mp0 can be compared with those."""
        missing: Fact[NodeLookup] = Fact(problem="a sosreport has no API objects", hint="add a must-gather")
        try:
            addresses = self._southbound.router_addresses(name) if self._southbound and southbound.value else ()
            subnets = [str(interface_address(text).network) for text in addresses if not text.startswith("fe80:")]
        except ValueError:
            return missing
        node = Node("", 0.0, annotations={annotations.SUBNETS: msgspec.json.encode({"default": subnets}).decode()})
        if not (subnets and self._southbound):
            return missing
        age = max((self.ended_at or 0) - (self._southbound.written_at or 0), 0)
        return replace(missing, value=NodeLookup(node), age=age)

    def _kernel(self, node: Node | None, ovs: Switch | None) -> Fact[Kernel]:
        if not self._links:
            return self.lacks("the list of links", LINKS)
        if self.is_obfuscated:  # so its routes lead nowhere, if they can be read at all
            return Fact(kernel_from(self._links, [], node, ovs))
        port = self._links.get(MANAGEMENT_PORT)
        for version in sorted({4, *(interface_address(text).version for text in (port.addresses if port else ()))}):
            if version not in self._routes or (version == 6 and not self._routes[6]):
                return self.lacks(f"the list of IPv{version} routes", _ROUTES[version])
        routes = [route for routes in self._routes.values() for route in routes if route.table <= MAIN_TABLE]
        return Fact(kernel_from(self._links, routes, node, ovs))

    def _sysctl_fact(self) -> Fact[Sysctls]:
        return Fact(read_sysctls(self._sysctls.get)) if self._sysctls else self.lacks("the sysctls", _SYSCTLS)

    def _drops(self) -> Fact[Drops]:
        counts = {name: Count(max(total, 0)) for name, total in drop_totals(self._proc_net.get).items()}
        return Fact(Drops(**counts)) if counts else self.lacks("the kernel's counters")

    def _bonds(self, kernel: Kernel | None) -> Fact[tuple[Bond, ...]]:
        if not (kernel and self._proc_net):
            return self.lacks("the state of the bonds")
        return Fact(bonds_under(kernel, self._proc_net.get))

    def _process_fact(self) -> Fact[Processes]:
        if self._processes is None:
            return self.lacks("the list of processes")
        running = (
            Process(each.name, each.pid, each.started.replace(tzinfo=self._zone).timestamp(), each.stopped, 0.0, 0)
            for each in self._processes
        )
        return Fact(Processes(tuple(running), self._sees_host))

    def _switch(self) -> Fact[Any]:
        if self._recorded_switch:
            return Fact(self._recorded_switch)
        try:
            return Fact(switch_from(tables_from_listings(self._listings, self._bridges)))
        except ValueError:
            return self.lacks("the Open_vSwitch database", *(name for name in self.unreadable if "openvswitch" in name))
