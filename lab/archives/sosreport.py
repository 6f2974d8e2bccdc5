"""The parts of `sos report` that concern the network. The commands are the real ones."""

import hashlib
from pathlib import Path

from lab.archives.files import database, ovs_log, with_timestamps, write
from lab.archives.must_gather import as_journal, pod_name
from lab.node import Node
from lab.node.ovs import DATABASE_LOG, VSWITCHD_LOG

_COMMANDS = {
    "date": ["date --utc"],
    "networking": [
        "ip -d address",
        "ip route show table all",
        "ip -6 route show table all",
        "ip -4 rule list",
        "ip -6 rule list",
    ],
    "openvswitch": [
        "ovs-vsctl -t 5 show",
        *(f"ovs-vsctl -t 5 list {table}" for table in ("Open_vSwitch", "bridge", "interface")),
    ],
}


def write_sosreport(node: Node, folder: Path) -> Path:
    """Returns the root. It has each fact in every form that some release of sos gives."""
    root = folder / f"sosreport-{node.name}-2026-02-10-kqzvhtm"
    commands = root / "sos_commands"
    write(root / "version.txt", "sosreport: 4.8.2\n")
    write(commands / "host/hostname", f"{node.name}.lab.test\n")
    (root / "hostname").symlink_to("sos_commands/host/hostname")
    for plugin, lines in _COMMANDS.items():
        for line in lines:
            write(commands / plugin / line.replace(" ", "_"), node.run(*line.split(), check=False).stdout)
    write(commands / "kernel/sysctl_-a", node.call(_sysctls))
    counters = Path(f"/proc/{node.pid}/net")
    for file in (file for pattern in ("stat/*", "xfrm_stat", "bonding/*") for file in counters.glob(pattern)):
        write(root / "proc/net" / file.relative_to(counters), file.read_text())
    write(root / "var/lib/openvswitch/conf.db", database(node, "ovsdb-server"))
    if node.plan.interconnect:
        for side in ("nb", "sb"):
            write(root / f"var/lib/ovn-ic/etc/ovn{side}_db.db", database(node, f"ovn{side}_db"))
    for path in (VSWITCHD_LOG, DATABASE_LOG):
        log, unit = ovs_log(node, path), Path(path).stem
        write(root / path.lstrip("/"), log)
        write(commands / f"openvswitch/journalctl_--no-pager_--unit_{unit}", as_journal(node, unit, log))
    _write_containers(node, root)
    return root


def _write_containers(node: Node, root: Path) -> None:
    listing = "CONTAINER      IMAGE    CREATED            STATE    NAME  ATTEMPT  POD ID  POD\n"
    for log in (node.controller_log, node.ovnkube_log):
        write(root.joinpath("var/log/pods", *log.path.parts[-3:]), log.path.read_text())
        name = log.path.parent.name
        identity = hashlib.sha256(name.encode()).hexdigest()
        listing += f"{identity[:13]}  5d0a1c2  About an hour ago  Running  {name}  0  7be1f09d3c4a5  {pod_name(node)}\n"
        write(root / f"sos_commands/crio/containers/logs/crictl_logs_-t_{identity}", with_timestamps(log))
    write(root / "sos_commands/crio/crictl_ps_-a", listing)


def _sysctls() -> str:
    """As `sysctl -a` prints those of forwarding and conntrack. The lab does not have that program."""
    top = Path("/proc/sys")
    files = (file for name in ("*forwarding", "rp_filter", "nf_conntrack_*") for file in top.glob(f"net/**/{name}"))
    names = {str(file.relative_to(top)).translate(str.maketrans("./", "/.")): file for file in files}
    return "".join(f"{name} = {file.read_text()}" for name, file in sorted(names.items()))
