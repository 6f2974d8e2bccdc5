"""A log that ends in errors which the catalogue lacks is `unknown`."""

import json

import pytest

from tests.logs.messages import CHATTER, LOOP, line
from tests.logs.saved import calm, collected, journal, judged, klog, pod_log, stamped, started
from tests.logs.test_saved import run
from tests.made_up import NOW, check

pytestmark = pytest.mark.usefixtures("any_day")

ODD = "the moon is full"
READY = klog("Default node network controller initialized and ready.", 9, "I")
WARNING = f"pinctrl|WARN|{ODD}"
BUSY = line(CHATTER, NOW - 1) * 20
OVNKUBE = pod_log("ovnkube-node-a", "ovnkube-controller")
GATHERED = {**collected(20), "mg/host_service_logs/masters/crio_service.log": journal("crio", "up")}

ERRORS = {
    "klog": klog(ODD),
    "klog, fatal": klog(ODD, level="F", source="main.go"),
    "klog in the journal": journal("kubenswrapper", klog(ODD)),
    "a panic": f"panic: {ODD}\nexample.com/shop/cart.main()\n",
    "OVS": line(f"pinctrl|ERR|{ODD}", NOW),
    "OVS in Python": f"2026-01-05T10:00:00Z |  7  | ovs-monitor-ipsec | ERR | {ODD}\n",
    "logrus": f'time="2026-01-05T10:00:00Z" level=error msg="{ODD}"\n',
    "JSON": json.dumps({"level": "error", "ts": "2026-01-05T10:00:00Z", "msg": ODD}) + "\n",
    "CoreDNS": f"[ERROR] plugin/errors: {ODD}\n",
    "Multus": f"2026-01-05T10:00:00Z [error] {ODD}\n",
    "NetworkManager": journal("NetworkManager", f"<error> [1767607200.0001] {ODD}"),
    "a script": journal("nodeip.sh", f"Error: {ODD}"),
    "the kernel": journal("kernel", f"NETDEV WATCHDOG: {ODD}"),
}


@pytest.mark.parametrize("name", ERRORS)
def test_an_error_of_any_program_is_shown(tmp_path, name):
    verdict = judged(tmp_path, {"a.log": calm(-1) + ERRORS[name]})
    assert (verdict.status, verdict.findings) == ("unknown", ())
    assert "a.log:2" in check(verdict, "log_errors").detail
    assert ODD in check(verdict, "log_errors").detail


# An input that is `unknown`, and a close one that is `ok`.
PAIRS = {
    "the log goes on": (klog(ODD) + calm(100), klog(ODD) + calm(200)),
    "another program's log goes on": (klog(ODD) + line(CHATTER, NOW + 900), klog(ODD) + calm(900)),
    "ovnkube comes up": (READY + klog(ODD, 10), klog(ODD) + READY),
    "ovnkube starts again": ({OVNKUBE: started(-5) + klog(ODD)}, {OVNKUBE: klog(ODD) + started(5)}),
    "it was told to stop": (calm(0) + klog(ODD, 1), klog("Received signal terminated", level="I") + klog(ODD, 1)),
    "its level": (klog(f"[INFO] {ODD}"), klog(f"it said level=error and Error: {ODD}", level="I")),
    "routine": (klog("Failed to get the logfile"), klog("Failed to get the logfile size for .: no such file")),
    "a warning that lasts": (
        BUSY + "".join(line(WARNING, NOW + at) for at in (0, 40, 80)),
        BUSY + "".join(line(WARNING, NOW + at) for at in (0, 1, 2)),
    ),
    "a warning that is all there is": (line(WARNING, NOW), BUSY + line(WARNING, NOW)),
    "a file of its own": ({"a.log": calm(0), "b.txt": f"Error: {ODD}\n"}, {"a.log": calm(0), "b.txt": f"{ODD}\n"}),
    "a wait that may go on": (
        klog("Waiting for node n7 to start, no annotation found on node for subnet", level="I"),
        klog("Waiting for node n7 to start, no annotation found on node for subnet", level="I") + READY,
    ),
    "in an archive only the network's count": (
        {**GATHERED, OVNKUBE: stamped(klog(ODD))},
        {**GATHERED, pod_log("cart-0", "cart", namespace="shop"): stamped(klog(ODD))},
    ),
    "silence until the collection": (
        {**GATHERED, OVNKUBE: stamped(klog(ODD))},
        {**GATHERED, OVNKUBE: stamped(klog(ODD, -900), -900)},
    ),
}


@pytest.mark.parametrize("name", PAIRS)
def test_only_errors_that_stand_count(tmp_path, name):
    statuses = [judged(tmp_path / str(number), files).status for number, files in enumerate(PAIRS[name])]
    assert statuses == ["unknown", "ok"]


def test_the_commonest_come_first_whatever_their_particulars(tmp_path):
    text = klog("a rare one") + "".join(klog(f"cannot reach 10.9.0.{n} from cart-{n}", n) for n in range(50))
    detail = check(judged(tmp_path, text + "".join(klog(f"{word} broke", 50) for word in "abcd")), "log_errors").detail
    assert detail.index("50 lines such as") < detail.index("cannot reach 10.9.0.49") < detail.index("a rare one")
    assert detail.count("such as") == 3


def test_a_known_fault_keeps_its_status_and_the_errors_are_still_shown(tmp_path):
    verdict = judged(tmp_path, line(LOOP, NOW) + klog(ODD))
    assert verdict.status == "warning"
    assert ODD in check(verdict, "log_errors").detail


def test_only_the_chosen_nodes_errors_count(tmp_path):
    text = journal("kubelet", klog(ODD)) + journal("kubelet", calm(0), host="n8")
    assert [judged(tmp_path, text, node=node).status for node in ("n7", "n8")] == ["unknown", "ok"]


def test_the_command_exits_3_and_prints_the_error():
    result = run("-", stdin=klog(ODD).encode())
    assert result.returncode == 3
    assert ODD.encode() in b" ".join(result.stdout.split())
