"""OVN's daemons on a node, and the databases that they use."""

from collections.abc import Sequence
from ipaddress import IPv4Address

from lab.addresses import Address, host_port
from lab.container_log import ContainerLog
from lab.daemon import Daemon
from lab.host import Host
from lab.node import ovs
from lab.node.plan import Plan
from lab.waiting import wait_until

_PORTS = {"nb": 9641, "sb": 9642}
_CONSOLE_PATTERN = "-vPATTERN:console:%D{%Y-%m-%dT%H:%M:%S.###Z}|%05N|%c%T|%p|%m"


class Databases:
    """The northbound and southbound databases, and northd between them."""

    def __init__(self, host: Host, folder: str, address: Address | None = None) -> None:
        """With an `address` they listen on TCP too."""
        self.host = host
        self._folder = folder
        self._address = address
        host.run("mkdir", "-p", folder)
        host.environment.update(OVN_NB_DB=f"unix:{folder}/ovnnb_db.sock", OVN_SB_DB=f"unix:{folder}/ovnsb_db.sock")
        self.northbound, self.southbound = self._database("nb"), self._database("sb")
        control = f"{folder}/ovn-northd.ctl"
        northd = ["ovn-northd", f"--unixctl={control}", "-vsyslog:off"]
        self.northd = Daemon(
            host, "ovn-northd", northd, lambda: ovs.succeeds(host, "ovn-appctl", "-t", control, "status")
        )
        self.daemons = (self.northbound, self.southbound, self.northd)

    def remote(self, side: str) -> str:
        if self._address:
            return f"tcp:{host_port(self._address, _PORTS[side])}"
        return f"unix:{self._folder}/ovn{side}_db.sock"

    def _database(self, side: str) -> Daemon:
        stem = f"{self._folder}/ovn{side}_db"
        options = [f"--pidfile={stem}.pid", f"--unixctl={stem}.ctl"]
        if self._address:
            address, _, port = host_port(self._address, _PORTS[side]).rpartition(":")
            options.append(f"--remote=ptcp:{port}:{address}")
        return ovs.database(self.host, f"ovn{side}_db", f"ovn/ovn-{side}.ovsschema", f"{stem}.sock", *options)


def central_databases(host: Host, address: Address) -> Databases:
    for folder in ("/run/openvswitch", "/var/lib/openvswitch"):
        host.path(folder).mkdir()
    return Databases(host, "/var/run/ovn", address)


class Ovn:
    def __init__(self, host: Host, plan: Plan, controller_log: ContainerLog, central: Databases | None) -> None:
        self._host = host
        run_folder = "/var/run/ovn-ic" if plan.interconnect else "/var/run/ovn"
        host.run("mkdir", "-p", run_folder)
        host.environment.update(OVN_RUNDIR=run_folder)
        if central:
            self.databases = central
            host.environment.update(OVN_NB_DB=central.remote("nb"), OVN_SB_DB=central.remote("sb"))
        elif plan.old_layout:
            # Its databases are on other machines, so they stay out of the places where a node has them.
            self.databases = Databases(host, "/run/lab/central", IPv4Address("127.0.0.1"))
        else:
            self.databases = Databases(host, run_folder)
        self.remote = self.databases.remote("sb")
        self.northbound, self.southbound, self.northd = self.databases.daemons
        controller = ["ovn-controller", "--pidfile", "-vsyslog:off", "-vconsole:info", _CONSOLE_PATTERN]
        self.controller = Daemon(host, "ovn-controller", controller, self.controller_is_connected, controller_log)

    def start(self) -> None:
        for daemon in self.databases.daemons:
            daemon.start()
        wait_until(self._controller_has_started, f"ovn-controller to install flows on {self._host.name}", timeout=120)

    def nbctl(self, *commands: Sequence[object]) -> None:
        """Change the logical network, and wait until the node's flows follow."""
        ovs.transact(self.databases.host, ["ovn-nbctl", "--wait=hv"], commands)

    def sbctl(self, *commands: Sequence[object]) -> None:
        ovs.transact(self.databases.host, ["ovn-sbctl"], commands)

    def find(self, table: str, condition: str) -> list[str]:
        """The UUIDs of northbound rows."""
        return self.databases.host.run(
            "ovn-nbctl", "--bare", "--columns=_uuid", "find", table, condition
        ).stdout.split()

    def wait_for_flows(self) -> None:
        self.nbctl(["sync"])

    def _controller_has_started(self) -> bool:
        """OVN 23.03's controller sometimes crashes while it first registers, before any flow. It is started again."""
        self.controller.launch()
        return "flow_count=0" not in self._host.run("ovs-ofctl", "dump-aggregate", "br-int").stdout

    def controller_is_connected(self) -> bool:
        status = self._host.run("ovn-appctl", "-t", "ovn-controller", "connection-status", check=False)
        return status.stdout.strip() == "connected"
