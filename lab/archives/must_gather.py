"""The parts of `oc adm must-gather` that concern the network."""

import gzip
import io
import re
import tarfile
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import Path

from lab.archives.files import database, ovs_log, with_timestamps, write, write_list, write_object
from lab.cluster import Lab
from lab.control_plane.api import Object
from lab.node import Node
from lab.node.ovs import DATABASE_LOG, VSWITCHD_LOG

OVN_NAMESPACE = "openshift-ovn-kubernetes"
_KINDS = {"pods": "Pod", "events": "Event", "services": "Service", "endpoints": "Endpoints"}
_RECORD = re.compile(r"^(\S{20,30}Z)(\|.*)", re.MULTILINE)


def write_must_gather(lab: Lab, folder: Path) -> Path:
    """Returns the root, which is the image's folder inside `folder`."""
    root = folder / "must-gather.local.4817" / "quay-io-openshift-release-dev-sha256-0f3a"
    started = _go_time()
    write(root / "version", "openshift/must-gather\n4.18.0\n")
    for item in lab.api.get("/api/v1/nodes")["items"]:
        name = item["metadata"]["name"]
        write_object(root / f"cluster-scoped-resources/core/nodes/{name}.yaml", {"kind": "Node", **item})
    network = {"kind": "Network", "metadata": {"name": "cluster"}, "status": {"networkType": "OVNKubernetes"}}
    write_list(root / "cluster-scoped-resources/config.openshift.io/networks.yaml", "Network", [network])
    _write_namespaces(lab, root)
    _write_databases(lab, root / "network_logs")
    # The real one has only the control plane's journals.
    masters = lab.nodes[:1] if lab.options.control_plane_node else []
    for log in (VSWITCHD_LOG, DATABASE_LOG) if masters else ():
        unit = Path(log).stem
        journal = "".join(as_journal(node, unit, ovs_log(node, log)) for node in masters)
        write(root / f"host_service_logs/masters/{unit}_service.log", journal)
    write(root / "timestamp", started + _go_time())
    return root


def as_journal(node: Node, program: str, log: str) -> str:
    """As `journalctl -o short-precise` prints what OVS sends to syslog."""
    return "".join(
        f"{datetime.fromisoformat(time):%b %d %H:%M:%S.%f} {node.name} {program}[1148]: ovs{record}\n"
        for time, record in _RECORD.findall(log)
    )


def pod_name(node: Node) -> str:
    return node.controller_log.path.parent.parent.name.split("_")[1]


def _write_namespaces(lab: Lab, root: Path) -> None:
    """Those of users too, which the real one leaves out."""
    lists: dict[str, dict[str, list[Object]]] = defaultdict(lambda: {resource: [] for resource in _KINDS})
    for resource in _KINDS:
        for item in lab.api.get(f"/api/v1/{resource}")["items"]:
            lists[item["metadata"]["namespace"]][resource].append(item)
    lists[OVN_NAMESPACE]["pods"] = [_ovnkube_pod(node) for node in lab.nodes]
    for namespace, resources in lists.items():
        for resource, items in resources.items():
            write_list(root / f"namespaces/{namespace}/core/{resource}.yaml", _KINDS[resource], items)
        for pod in resources["pods"]:
            name = pod["metadata"]["name"]
            write_object(root / f"namespaces/{namespace}/pods/{name}/{name}.yaml", {"kind": "Pod", **pod})
    for node in lab.nodes:
        folder = root / f"namespaces/{OVN_NAMESPACE}/pods/{pod_name(node)}"
        for log in (node.controller_log, node.ovnkube_log):
            container = log.path.parent.name
            write(folder / container / container / "logs/current.log", with_timestamps(log))
            write(folder / container / container / "logs/previous.log", "")


def _ovnkube_pod(node: Node) -> Object:
    """The lab runs no ovnkube, so this is scripted: a pod that has run for an hour."""
    started = f"{datetime.now(UTC) - timedelta(hours=1):%Y-%m-%dT%H:%M:%SZ}"
    names = ["ovn-controller", node.ovnkube_log.path.parent.name]
    names += ["northd", "nbdb", "sbdb"] if node.plan.interconnect else []
    statuses = [{"name": name, "restartCount": 0, "state": {"running": {"startedAt": started}}} for name in names]
    metadata = {"name": pod_name(node), "namespace": OVN_NAMESPACE, "labels": {"app": "ovnkube-node"}}
    return {
        "metadata": metadata | {"creationTimestamp": started},
        "spec": {"nodeName": node.name, "hostNetwork": True, "containers": [{"name": name} for name in names]},
        "status": {"phase": "Running", "startTime": started, "containerStatuses": statuses},
    }


def _write_databases(lab: Lab, folder: Path) -> None:
    if not lab.node.plan.interconnect:
        host = lab.node.ovn.databases.host
        files = ("/run/lab/leader_sbdb", "/run/lab/copy_sbdb")
        host.path(files[1]).write_bytes(database(host, "ovnsb_db"))
        host.path(files[0]).unlink(missing_ok=True)
        host.run("ovsdb-tool", "create-cluster", *files, "tcp:127.0.0.1:9644")
        write(folder / "leader_sbdb.gz", gzip.compress(host.path(files[0]).read_bytes()))
        return
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for node in lab.nodes:
            for side in ("nb", "sb"):
                content = database(node, f"ovn{side}_db")
                member = tarfile.TarInfo(f"ovnk_database_store/{pod_name(node)}_{side}db")
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
    write(folder / "ovnk_database_store.tar.gz", packed.getvalue())


def _go_time() -> str:
    return f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S.%f} +0000 UTC m=+0.347883109\n"
