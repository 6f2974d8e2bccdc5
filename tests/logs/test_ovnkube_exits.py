"""Why ovnkube exited, from its log and from its container's status."""

import json
import random
import time
from datetime import UTC, datetime

import msgspec
import pytest

from nodeagent.kube.pods import PodObject, gather, with_departed
from nodeagent.kube.queries import OwnNode
from nodeagent.logs.ovnkube import FATAL, recognise
from nodeagent.logs.writers import OVNKUBE
from nodeagent.model.facts import Container, FatalError, NetworkPod, Pods
from nodeagent.model.text import MAX_TEXT
from nodeagent.settings import Settings
from nodeagent.sources.logs.files import LogFiles
from nodeagent.sources.logs.ovnkube import OvnkubeDigest
from nodeagent.sources.logs.places import places

NO_ROUTE = "failed to run ovnkube: unable to find default gateway and none provided via config"
READY = "Default node network controller initialized and ready."


def klog(level, text, ago=0):
    when = datetime.fromtimestamp(time.time() - ago, UTC)
    return f"{when.isoformat()} stderr F {level}{when:%m%d %H:%M:%S.%f}      68 ovnkube.go:149] {text}\n"


class Follower:
    def __init__(self, root, pod="ovnkube-node-x7k2p", container="ovnkube-controller"):
        settings = Settings(node_name="n7", host_root=root)
        self.folder = root / f"var/log/pods/openshift-ovn-kubernetes_{pod}_0b1c/{container}"
        self.folder.mkdir(parents=True)
        self.digest = OvnkubeDigest(OVNKUBE, settings)
        self.files = LogFiles(places(OVNKUBE, settings), self.digest)

    def write(self, start, *lines):
        with (self.folder / f"{start}.log").open("a") as log:
            log.writelines(lines)

    def exits(self):
        self.files.locate()
        list(self.files.read())
        return [(one.count, one.fields["kind"], one.healed) for one in self.digest.events() if one.kind == FATAL]


@pytest.fixture
def follow(tmp_path, request):
    def follow(*names):
        follower = Follower(tmp_path, *names)
        request.addfinalizer(follower.files.close)
        return follower

    return follow


@pytest.mark.parametrize("names", [(), ("ovnkube-master-9q", "ovnkube-master")], ids=["OpenShift", "MicroShift"])
def test_the_log_is_followed_from_start_to_start(follow, names):
    log = follow(*names)
    log.write(0, klog("F", NO_ROUTE, 200))
    log.write(1, klog("I", "Starting", 190))
    assert log.exits() == [(1, "no-default-route", False)]
    log.write(1, klog("F", "something new", 100))
    log.write(2, klog("I", "Starting", 90))
    assert log.exits() == [(2, "other", False)]
    log.write(2, klog("I", READY))
    assert log.exits() == [(2, "other", True)]


def test_an_exit_outlasts_the_window_until_ovnkube_is_up_again(follow):
    log = follow()
    log.write(0, klog("F", NO_ROUTE, 7200))
    assert log.exits() == [(1, "no-default-route", False)]
    log.write(1, klog("I", READY))
    assert log.exits() == []


def test_an_error_during_an_orderly_stop_is_no_crash(follow):
    log = follow()
    log.write(0, klog("I", "Received signal terminated. Shutting down", 2), klog("F", NO_ROUTE))
    assert log.exits() == []


def test_each_networks_lack_of_addresses_is_kept_apart(follow):
    log = follow()
    refusal = "failed to assign pod addresses for pod default/shop/new on switch: {}, err: range is full"
    log.write(0, *(klog("E", refusal.format(switch)) for switch in ("n7", "blue_n7")))
    assert log.exits() == []
    assert [event.subject for event in log.digest.events()] == ["n7", "blue_n7"]


def test_what_a_line_quotes_is_no_fatal_error():
    assert recognise(klog("I", f"pod annotation: {klog('F', NO_ROUTE)}")) is None
    assert recognise(klog("I", "pod annotation: panic: boom")) is None
    assert recognise("2026-01-05T10:00:00Z stderr F panic: runtime error: index out of range").fatal


def test_any_damage_to_a_line_gives_a_short_message_or_none():
    chance, line = random.Random(11), klog("F", NO_ROUTE * 20)
    for _ in range(500):
        start, end = sorted(chance.choices(range(len(line)), k=2))
        message = recognise(line[:start] + chance.choice(("", "\0", "] ", "panic: ")) + line[end:])
        assert message is None or len(message.text) <= MAX_TEXT


def digest(kind, manifest):
    return msgspec.json.decode(json.dumps(manifest), type=kind).digest()


def host_pod(namespace="openshift-ovn-kubernetes", statuses=(), **metadata):
    metadata = {"name": "ovnkube-node-x", "namespace": namespace, "labels": {"app": "ovnkube-node"}, **metadata}
    spec = {"hostNetwork": True, "containers": [{"name": "ovnkube-controller"}]}
    return digest(PodObject, {"metadata": metadata, "spec": spec, "status": {"containerStatuses": statuses}})


def test_a_containers_status_gives_its_last_fatal_error():
    times = {"startedAt": "2026-01-05T10:00:00Z", "finishedAt": "2026-01-05T10:01:00Z"}
    ended = {"exitCode": 1, "message": f"of a line\n{klog('F', NO_ROUTE).partition(' F ')[2]}", **times}
    status = {"name": "ovnkube-controller", "state": {"waiting": {}}, "lastState": {"terminated": ended}}
    [run] = host_pod(statuses=[status]).containers[0].runs
    assert (run.finished_at - run.started_at, run.fatal) == (60, FatalError("no-default-route", NO_ROUTE))


def test_a_pod_with_no_status_yet_has_its_containers():
    assert host_pod().containers == (Container("ovnkube-controller"),)


def test_a_users_pod_cannot_pass_for_ovnkube():
    assert host_pod("shop") is None


def test_a_pod_that_is_being_deleted_still_owns_its_port():
    metadata = {"name": "cart", "namespace": "shop", "deletionTimestamp": "2026-01-05T10:00:00Z"}
    assert gather([digest(PodObject, {"metadata": metadata})]) == Pods(leaving=("shop/cart",))


def test_an_ovnkube_pod_is_missed_until_another_comes():
    old, new = NetworkPod("any", "old", "ovnkube-node", 0), NetworkPod("any", "new", "ovnkube-node-smart-nic", 9)
    gap = with_departed(Pods(), Pods(network=(old, NetworkPod("any", "removed", "multus", 0))), 5)
    assert [(pod.name, pod.deleted_at) for pod in with_departed(Pods(), gap, 7).network] == [("old", 5)]
    assert with_departed(Pods(network=(new,)), gap, 9).network == (new,)


def test_so_is_a_multus_pod_while_its_plugins_pod_stays():
    multus, plugins = (NetworkPod("any", app, app, 0) for app in ("multus", "multus-additional-cni-plugins"))
    gap = with_departed(Pods(network=(plugins,)), Pods(network=(plugins, multus)), 5)
    assert [pod.deleted_at for pod in gap.network] == [None, 5]
    assert with_departed(Pods(), gap, 7).network == ()


@pytest.mark.parametrize(
    ("status", "message", "is_blamed"),
    [("False", "reason:NetworkPluginNotReady", True), ("False", "PLEG is not healthy", False), ("Unknown", "", False)],
)
def test_only_the_kubelets_own_complaint_blames_the_network_plugin(status, message, is_blamed):
    conditions = [{"type": "Ready", "status": status, "message": message}]
    node = digest(OwnNode, {"metadata": {}, "status": {"conditions": conditions}})
    assert bool(node.network_not_ready) == is_blamed
