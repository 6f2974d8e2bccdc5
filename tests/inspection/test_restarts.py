"""A must-gather's pods were read at some moment of a collection that can take many minutes."""

from datetime import UTC, datetime

import pytest

from lab.archives.files import write, write_list, write_object
from nodeagent.model.annotations import SUBNETS
from tests.inspection.running import as_json
from tests.logs.messages import stamp
from tests.logs.saved import OVN
from tests.made_up import NOW

BEGAN = NOW - 1200


@pytest.mark.parametrize(("created", "is_down"), [(BEGAN - 400, True), (BEGAN - 30, False), (BEGAN + 600, False)])
def test_a_container_is_down_only_if_it_had_waited_too_long_at_the_start(tmp_path, created, is_down):
    node = {"kind": "Node", "metadata": {"name": "n7", "annotations": {SUBNETS: '{"default":["10.41.6.0/23"]}'}}}
    write_object(tmp_path / "cluster-scoped-resources/core/nodes/n7.yaml", node)
    waiting = {"name": "ovnkube-controller", "state": {"waiting": {"reason": "ContainerCreating"}}}
    metadata = {"namespace": OVN, "name": "ovnkube-node-x", "labels": {"app": "ovnkube-node"}}
    pod = {
        "metadata": metadata | {"creationTimestamp": stamp(created)},
        "spec": {"nodeName": "n7", "hostNetwork": True, "containers": [{"name": waiting["name"]}]},
        "status": {"phase": "Pending", "startTime": stamp(created), "containerStatuses": [waiting]},
    }
    write_list(tmp_path / f"namespaces/{OVN}/core/pods.yaml", "Pod", [pod])
    times = (datetime.fromtimestamp(time, UTC) for time in (BEGAN, NOW))
    write(tmp_path / "timestamp", "".join(f"{time:%Y-%m-%d %H:%M:%S} +0000 UTC\n" for time in times))
    report = as_json("--node", "n7", tmp_path)
    severities = {finding["reason"]: finding["severity"] for finding in report["findings"]}
    assert severities["OVNKubeDown"] == ("critical" if is_down else "info")
    assert report["status"] == ("critical" if is_down else "unknown")
