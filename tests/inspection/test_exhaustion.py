"""ovnkube's word that a subnet is full, as a must-gather has it."""

import pytest

from lab.archives.files import write, write_list, write_object
from nodeagent.model.annotations import SUBNETS
from tests.inspection.obfuscating import obfuscate
from tests.inspection.running import as_json
from tests.logs.messages import stamp
from tests.logs.saved import OVN, collected, klog, pod_log, stamped
from tests.made_up import NOW

REFUSAL = "failed to assign pod addresses for pod default/shop/new on switch: {}, err: range is full"


def write_pod(root, namespace, name, labels, **spec):
    metadata = {"namespace": namespace, "name": name, "labels": labels, "creationTimestamp": stamp(NOW - 300)}
    pod = {"metadata": metadata, "spec": {"nodeName": "n7", **spec}}
    write_list(root / f"namespaces/{namespace}/core/pods.yaml", "Pod", [pod])


@pytest.mark.parametrize("style", [None, "consistent"])
@pytest.mark.parametrize(("switch", "is_found"), [("n7", True), ("blue_n7", False)])
def test_only_the_default_networks_is_the_nodes_subnet(tmp_path, switch, is_found, style):
    root = tmp_path / "mg"
    node = {"kind": "Node", "metadata": {"name": "n7", "annotations": {SUBNETS: '{"default":["10.41.6.0/23"]}'}}}
    write_object(root / "cluster-scoped-resources/core/nodes/n7.yaml", node)
    write_pod(root, OVN, "ovnkube-node-x", {"app": "ovnkube-node"}, hostNetwork=True)
    write_pod(root, "shop", "new", {})
    log = {pod_log("ovnkube-node-x", "ovnkube-controller"): stamped(klog(REFUSAL.format(switch), -20), -20)}
    for name, text in (log | collected()).items():
        write(tmp_path / name, text)
    if style:
        obfuscate(root, style)
    reasons = [finding["reason"] for finding in as_json("--node", "n7", root)["findings"]]
    assert ("NodeSubnetExhausted" in reasons) == is_found
