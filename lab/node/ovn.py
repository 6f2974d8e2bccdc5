"""OVN's daemons on a node."""

from collections.abc import Sequence

from lab.container_log import ContainerLog
from lab.daemon import Daemon
from lab.host import Host
from lab.node import ovs
from lab.node.plan import Plan

_CONSOLE_PATTERN = "-vPATTERN:console:%D{%Y-%m-%dT%H:%M:%S.###Z}|%05N|%c%T|%p|%m"


class Ovn:
    def __init__(self, host: Host, plan: Plan, controller_log: ContainerLog) -> None:
        self._host = host
        run_folder = "/var/run/ovn" if plan.old_layout else "/var/run/ovn-ic"
        # The old layout's databases are on other machines, so they stay out of the places where a node has them.
        self._central = "/run/lab/central" if plan.old_layout else run_folder
        for folder in (run_folder, self._central):
            host.run("mkdir", "-p", folder)
        northbound, southbound = f"unix:{self._central}/ovnnb_db.sock", f"unix:{self._central}/ovnsb_db.sock"
        host.environment.update(OVN_RUNDIR=run_folder, OVN_NB_DB=northbound, OVN_SB_DB=southbound)
        self.remote = "tcp:127.0.0.1:9642" if plan.old_layout else southbound
        self.northbound = self._database("nb")
        self.southbound = self._database("sb", *(["--remote=ptcp:9642:127.0.0.1"] if plan.old_layout else []))
        control = f"{self._central}/ovn-northd.ctl"
        northd = ["ovn-northd", f"--unixctl={control}", "-vsyslog:off"]
        self.northd = Daemon(
            host, "ovn-northd", northd, lambda: ovs.succeeds(host, "ovn-appctl", "-t", control, "status")
        )
        controller = ["ovn-controller", "--pidfile", "-vsyslog:off", "-vconsole:info", _CONSOLE_PATTERN]
        self.controller = Daemon(host, "ovn-controller", controller, self.controller_is_connected, controller_log)

    def start(self) -> None:
        for daemon in (self.northbound, self.southbound, self.northd, self.controller):
            daemon.start()

    def nbctl(self, *commands: Sequence[object]) -> None:
        """Change the logical network, and wait until the node's flows follow."""
        ovs.transact(self._host, ["ovn-nbctl", "--wait=hv"], commands)

    def wait_for_flows(self) -> None:
        self.nbctl(["sync"])

    def controller_is_connected(self) -> bool:
        status = self._host.run("ovn-appctl", "-t", "ovn-controller", "connection-status", check=False)
        return status.stdout.strip() == "connected"

    def _database(self, side: str, *options: str) -> Daemon:
        stem = f"{self._central}/ovn{side}_db"
        files = (f"--pidfile={stem}.pid", f"--unixctl={stem}.ctl")
        return ovs.database(self._host, f"ovn{side}_db", f"ovn/ovn-{side}.ovsschema", f"{stem}.sock", *files, *options)
