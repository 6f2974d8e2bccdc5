"""Open vSwitch on a node."""

import json
import time
from collections.abc import Mapping, Sequence
from itertools import chain

from lab import programs
from lab.daemon import Daemon
from lab.host import Host
from lab.kernel import IN_GUEST
from lab.node.plan import Plan

VSWITCHD_LOG = "/var/log/openvswitch/ovs-vswitchd.log"
DATABASE_LOG = "/var/log/openvswitch/ovsdb-server.log"
# The userspace datapath needs no kernel module.
_DATAPATH_TYPE = "system" if IN_GUEST else "netdev"
DATAPATH = f"datapath_type={_DATAPATH_TYPE}"
# Until a machine has been up so long, OVS 3.1 counts no CPU. It then starts no handler, and loses every upcall.
_LEAST_UPTIME = 10.0
_LOGGING = ("-vconsole:emer", "-vsyslog:off", "-vfile:info")


def database(host: Host, name: str, schema: str, socket: str, *options: str) -> Daemon:
    """Create an empty database, and return its server."""
    file = f"/var/lib/openvswitch/{name}.db"
    host.run("ovsdb-tool", "create", file, programs.folder("ovn") / "root/usr/share" / schema)
    command = ["ovsdb-server", file, f"--remote=punix:{socket}", *_LOGGING, *options]
    return Daemon(host, name, command, lambda: succeeds(host, "ovsdb-client", "list-dbs", f"unix:{socket}"))


def entries(column: str, values: Mapping[str, object]) -> list[str]:
    """Arguments of `set` or `create` that put the values in a map."""
    return [f"{column}:{json.dumps(key)}={json.dumps(str(value))}" for key, value in values.items()]


def succeeds(host: Host, *command: str) -> bool:
    return host.run(*command, check=False).returncode == 0


def transact(host: Host, program: Sequence[str], commands: Sequence[Sequence[object]]) -> None:
    """Run commands of ovs-vsctl or ovn-nbctl as one transaction."""
    host.run(*program, "--timeout=100", *chain.from_iterable(("--", *command) for command in commands))


class Ovs:
    def __init__(self, host: Host) -> None:
        self._host = host
        for folder in ("/run/openvswitch", "/var/log/openvswitch", "/var/lib/openvswitch"):
            host.path(folder).mkdir()
        options = ("--pidfile", f"--log-file={DATABASE_LOG}")
        self.database = database(
            host, "ovsdb-server", "openvswitch/vswitch.ovsschema", "/run/openvswitch/db.sock", *options
        )
        command = ["ovs-vswitchd", "--pidfile", f"--log-file={VSWITCHD_LOG}", *_LOGGING]
        self.vswitchd = Daemon(host, "ovs-vswitchd", command, self._has_bridge if IN_GUEST else self._tame_conntrack)

    def start(self, plan: Plan, southbound: str) -> None:
        self.database.start()
        identity = {
            "system-id": plan.chassis_id,
            "hostname": plan.name,
            "ovn-remote": southbound,
            "ovn-encap-type": "geneve",
            "ovn-encap-ip": plan.address,
            "ovn-bridge-datapath-type": _DATAPATH_TYPE,
            "ovn-bridge-mappings": "physnet:br-ex,locnet:br-local" if plan.old_layout else "physnet:br-ex",
        }
        if plan.interconnect:
            identity["ovn-is-interconn"] = "true"
        if plan.options.tunnels:
            identity["ovn-set-local-ip"] = "true"
        commands = [
            ["init"],
            ["set", "Open_vSwitch", ".", *(f'external_ids:{key}="{value}"' for key, value in identity.items())],
            ["add-br", "br-int"],
            ["set", "Bridge", "br-int", DATAPATH, "fail_mode=secure", "other_config:disable-in-band=true"],
        ]
        transact(self._host, ["ovs-vsctl", "--no-wait"], commands)
        time.sleep(max(0, _LEAST_UPTIME - time.monotonic()))
        self.vswitchd.start()

    def vsctl(self, *commands: Sequence[object]) -> None:
        transact(self._host, ["ovs-vsctl"], commands)

    def add_flows(self, bridge: str, flows: Sequence[str]) -> None:
        self._host.run("ovs-ofctl", "add-flows", bridge, "-", stdin="\n".join(flows))
        self._forget_cached_flows()

    def delete_flows(self, bridge: str, match: str) -> None:
        self._host.run("ovs-ofctl", "del-flows", bridge, match)
        self._forget_cached_flows()

    def _forget_cached_flows(self) -> None:
        self._host.run("ovs-appctl", "revalidator/purge")

    def _has_bridge(self) -> bool:
        return succeeds(self._host, "ovs-appctl", "dpif/show-dp-features", "br-int")

    def _tame_conntrack(self) -> bool:
        """Fails until br-int exists.

        OVS 3.1's userspace conntrack aborts when a closed connection's ports are used again, if the connection was
        committed with all-zero SNAT. OVN does without that where the datapath does not offer it.
        """
        if not succeeds(self._host, "ovs-appctl", "dpif/set-dp-features", "br-int", "ct_zero_snat", "false"):
            return False
        # OVS publishes its features once for each Datapath row, so after a restart it has already offered this one.
        for row in self._host.run("ovs-vsctl", "--bare", "--columns=_uuid", "list", "Datapath").stdout.split():
            self.vsctl(["set", "Datapath", row, "capabilities:ct_zero_snat=false"])
        return True
