"""The sources, on real files."""

import asyncio
import gzip
import os
import time
import tracemalloc

import pytest

from nodeagent.settings import Settings
from nodeagent.sources.base import until
from nodeagent.sources.board import Board
from nodeagent.sources.logs import files, has_log, log_sources, source, tail
from tests.logs.messages import CHATTER, HARMFUL, LOOP, OPENED, claiming, in_container, line

OVS_LOG = "var/log/openvswitch/ovs-vswitchd.log"
POD = "var/log/pods/openshift-ovn-kubernetes_ovnkube-node-x7k2p_0b1c"
MISMATCH = HARMFUL["version-mismatch"][2]


def fresh(message, age=0, sequence=50):
    return line(message, time.time() - age, sequence)


def output(message, age=0):
    return in_container(fresh(message, age), time.time() - age)


class Host:
    def __init__(self, root):
        self.root = root
        self.board = Board()
        self.tasks = []

    def write(self, path, text):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("ab") as log:
            log.write(text if isinstance(text, bytes) else text.encode())
        return file

    def settings(self, **options):
        return Settings(**{"node_name": "N7", "host_root": self.root, "interval": 3600, **options})

    async def start(self, **options):
        self.sources = log_sources(self.settings(**options), self.board)
        self.tasks = [asyncio.create_task(each.run()) for each in self.sources]
        await self.wait(lambda: not any(each.busy for each in self.sources))

    async def stop(self):
        for task in self.tasks:
            task.cancel()
        endings = await asyncio.gather(*self.tasks, return_exceptions=True)
        assert all(isinstance(ending, asyncio.CancelledError) for ending in endings), endings

    async def look(self):
        for each in self.sources:
            each.wake(afresh=True)
        await self.wait(lambda: not any(each.busy for each in self.sources))

    async def wait(self, condition):
        assert await until(condition, 60), self.board.facts()

    def counts(self, slot="vswitchd_log"):
        log = self.board.slots[slot].value
        return {event.kind: event.count for event in log.events} if log else None

    async def sees_loops(self, number):
        await self.wait(lambda: self.counts() == {"translation-loop": number})

    @property
    def claimed(self):
        log = self.board.ovn_controller_log.value
        return log and log.claimed_management_port and log.claimed_management_port.addresses


@pytest.fixture
async def host(tmp_path, monkeypatch):
    """With so long a period, only inotify can explain a second look."""
    monkeypatch.setattr(source, "WATCHED_PERIOD", 3600)
    host = Host(tmp_path)
    descriptors = len(os.listdir("/proc/self/fd"))
    yield host
    await host.stop()
    assert len(os.listdir("/proc/self/fd")) <= descriptors


async def test_a_log_and_its_folders_may_come_late(host):
    await host.start()
    assert host.board.vswitchd_log.fact().absent
    assert not has_log("ovs-vswitchd", host.settings())
    host.write(OVS_LOG, fresh(LOOP))
    await host.sees_loops(1)
    assert has_log("ovs-vswitchd", host.settings())


async def test_an_idle_log_is_left_alone(host, monkeypatch):
    host.write(OVS_LOG, fresh(LOOP))
    await host.start()
    reads = []
    monkeypatch.setattr(tail.Tail, "read", lambda self: reads.append(self) or [])
    await asyncio.sleep(0.3)
    assert reads == []


async def test_a_line_counts_once_it_is_whole_whatever_bytes_it_has(host):
    text = fresh(LOOP).encode()
    host.write(OVS_LOG, b"\x00\x00\xff\xfe half a character \xe2\x82\n" + text[:110])
    await host.start()
    assert host.counts() == {}
    host.write(OVS_LOG, text[110:-1] + b" \xff\n")
    await host.sees_loops(1)
    assert host.board.vswitchd_log.value.events[0].fields["flow"].endswith("tcp_flags=psh|ack")


@pytest.mark.parametrize("creates", [False, True], ids=["rhel", "debian"])
async def test_no_line_is_lost_or_doubled_by_rotation(host, creates):
    log = host.write(OVS_LOG, fresh(LOOP))
    await host.start()
    for rotation in range(3):
        with log.open("a", buffering=1) as writer:
            rotated = log.rename(f"{log}.1")
            if creates:
                log.touch()
            await host.look()
            writer.write(fresh(LOOP))
            await host.sees_loops(2 * rotation + 2)
        host.write(OVS_LOG, fresh(OPENED, sequence=90) + fresh(LOOP))
        rotated.unlink()
        await host.sees_loops(2 * rotation + 3)
        assert host.board.vswitchd_log.problem is None
    await host.look()
    assert not [fd for fd in os.listdir("/proc/self/fd") if f"{log}.1" in os.path.realpath(f"/proc/self/fd/{fd}")]


@pytest.mark.parametrize("regrowth", [0, 50], ids=["shorter", "longer"])
async def test_truncation(host, regrowth):
    log = host.write(OVS_LOG, fresh(LOOP) + fresh(CHATTER) * 5)
    await host.start()
    log.write_text(fresh(LOOP) + fresh(OPENED) * regrowth)
    await host.sees_loops(2)


async def test_a_deleted_log_is_still_read_and_says_that_it_is_gone(host, monkeypatch):
    monkeypatch.setattr(files, "ROTATION_GRACE", 0)
    log = host.write(OVS_LOG, "")
    await host.start()
    with log.open("a", buffering=1) as writer:
        log.unlink()
        await host.wait(lambda: host.board.vswitchd_log.problem == f"{log} was deleted")
        writer.write(fresh(LOOP))
        await host.sees_loops(1)
    host.write(OVS_LOG, fresh(LOOP))
    await host.sees_loops(2)
    assert host.board.vswitchd_log.problem is None


async def test_a_restart_clears_and_so_does_time(host):
    host.write(OVS_LOG, fresh(LOOP))
    await host.start()
    host.write(OVS_LOG, fresh(OPENED, sequence=1))
    await host.wait(lambda: host.counts() == {})
    host.write(OVS_LOG, fresh(LOOP, age=601))
    await host.look()
    assert host.counts() == {}


async def test_only_the_window_of_a_large_log_is_read(host, monkeypatch):
    log = host.write(OVS_LOG, fresh(LOOP, age=9000))
    os.truncate(log, 1 << 30)
    host.write(OVS_LOG, "\n" + fresh(CHATTER, age=700) * 300_000 + fresh(LOOP, age=620))
    host.write(OVS_LOG, fresh(LOOP, age=500) + fresh(CHATTER, age=400) * 5000 + fresh(LOOP, age=5))
    read, pread = [], os.pread
    monkeypatch.setattr(os, "pread", lambda *arguments: read.append(len(data := pread(*arguments))) or data)
    await host.start(one_shot=True)
    assert host.counts() == {"translation-loop": 2}
    assert host.board.vswitchd_log.value.read_since is None
    assert sum(read) < 2 << 20


async def test_a_window_too_large_to_read_is_cut_and_says_so(host, monkeypatch):
    monkeypatch.setattr(tail, "MAX_LOOK_BACK", 200_000)
    host.write(OVS_LOG, fresh(LOOP, age=300) + fresh(CHATTER, age=100) * 5000 + fresh(LOOP))
    await host.start()
    assert host.counts() == {"translation-loop": 1}
    assert 99 < time.time() - host.board.vswitchd_log.value.read_since < 300


async def test_the_window_reaches_into_the_rotated_file(host):
    host.write(f"{OVS_LOG}.1", fresh(LOOP, age=60))
    host.write(OVS_LOG, fresh(OPENED, sequence=90))
    await host.start(one_shot=True)
    assert host.counts() == {"translation-loop": 1}


async def test_a_line_of_100_mb_takes_no_memory_and_others_get_their_turns(host):
    log = host.write(OVS_LOG, fresh(LOOP))
    await host.start()
    host.write(OVS_LOG, fresh(CHATTER)[:-1])
    os.truncate(log, 100_000_000)
    host.write(OVS_LOG, "\n" + fresh(CHATTER) * 100_000 + fresh(LOOP))
    tracemalloc.start()
    try:
        offsets = set()
        while host.counts() != {"translation-loop": 2}:
            offsets.add(host.sources[0]._files.tails[0].offset)
            await asyncio.sleep(0)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2 << 20
    assert len(offsets) > 5


async def test_subjects_are_bounded(host):
    host.write(OVS_LOG, "".join(fresh(LOOP.replace("br-int", f"br{number}")) for number in range(500)))
    await host.start()
    assert [event.subject for event in host.board.vswitchd_log.value.events] == [f"br{n}" for n in range(468, 500)]


async def test_without_inotify_it_polls(host, monkeypatch):
    def used_up(*_):
        raise OSError(24, "Too many open files")

    monkeypatch.setattr(source, "Watcher", used_up)
    await host.start(interval=0.05)
    host.write(OVS_LOG, fresh(LOOP))
    await host.sees_loops(1)


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir])
async def test_a_named_log_that_is_no_file_is_refused(host, make):
    make(host.root / "log")
    host.write(OVS_LOG, fresh(LOOP))
    await host.start(ovs_log=host.root / "log")
    assert host.board.vswitchd_log.problem == f"cannot read {host.root}/log: Not a regular file"


async def test_a_line_in_a_file_and_in_a_container_counts_once(host):
    container = "var/log/pods/ovn-kubernetes_ovs-node-b4n9w_77aa/ovs-daemons/0.log"
    host.write(container, output(LOOP))
    await host.start()
    assert host.counts() == {"translation-loop": 1}
    log = host.write(OVS_LOG, fresh(LOOP))
    await host.wait(lambda: host.board.vswitchd_log.value.origin == str(log))
    assert host.counts() == {"translation-loop": 1}
    log.rename(f"{log}.1.gz")
    await host.look()
    assert host.board.vswitchd_log.value.origin == str(log), "rotation is no reason to look elsewhere"


async def test_a_container_is_followed_through_fragments_rotation_restart_and_a_new_pod(host):
    async def sees(counts):
        await host.wait(lambda: host.counts("ovn_controller_log") == counts)

    text, now = fresh(MISMATCH), time.time()
    host.write(f"{POD}/ovn-controller/8.log", output(MISMATCH))
    log = host.write(f"{POD}/ovn-controller/9.log", in_container(text[:33], now, "P"))
    await host.start()
    host.write(log, "2026-01-05T10:00:00Z stdout F other stream\n" + in_container(text[33:], now))
    await sees({"version-mismatch": 1})
    log.rename(f"{log}.20260105-100000")
    await host.look()
    host.write(log, output(MISMATCH))
    await sees({"version-mismatch": 2})
    host.write(f"{POD}/ovn-controller/10.log", "")
    await sees({})
    await asyncio.sleep(0.02)  # file times are only as fine as the kernel's tick
    host.write(f"{POD}-new/ovn-controller/0.log", output(MISMATCH))
    await sees({"version-mismatch": 1})


async def test_a_tenants_pod_cannot_pose_as_ovnkube(host):
    host.write("var/log/pods/shop_ovnkube-node-x_1/ovn-controller/0.log", output(MISMATCH))
    await host.start()
    assert host.board.ovn_controller_log.fact().absent


@pytest.mark.parametrize("name", ["1.log", "1.log.20250101-000000", "1.log.20250101-000000.gz", "0.log"])
async def test_the_last_claim_of_mp0_is_found_however_old(host, name):
    age = 400 * 86400
    claims = (claiming("10.40.0.2"), claiming("10.41.6.2 fd01::2"), claiming("10.9.0.2", "k8s-n70"))
    text = "".join(output(claim, age) for claim in claims).encode()
    host.write(f"{POD}/ovn-controller/{name}", gzip.compress(text) if name.endswith(".gz") else text)
    host.write(f"{POD}/ovn-controller/1.log", output(CHATTER, age) * 5000)
    await host.start(one_shot=True)
    assert host.claimed == ("10.41.6.2", "fd01::2")


async def test_a_new_claim_replaces_the_old(host):
    log = host.write(f"{POD}/ovn-controller/0.log", output(claiming("10.40.0.2"), 9000) + output(CHATTER, 8000) * 5000)
    await host.start()
    await host.wait(lambda: host.claimed == ("10.40.0.2",))
    host.write(log, output(claiming("10.41.6.2")))
    await host.wait(lambda: host.claimed == ("10.41.6.2",))


@pytest.mark.parametrize("path", [f"{POD}/ovnkube-controller/0.log", "var/log/ovn-kubernetes/ovnkube.log"])
async def test_cni_failures_are_kept_by_pod(host, path):
    def request(pod, error, age=0):
        now = time.time() - age
        about = f"[shop/{pod} 5f0c9e network default NAD default]"
        header = time.strftime("I%m%d %H:%M:%S.000000", time.gmtime(now))
        text = f'{header}    2817 cni.go:279] {about} ADD finished CNI request {about}, result "", err {error}\n'
        return in_container(text, now) if "pods" in path else text

    no_annotation = "failed to get pod annotation: timed out waiting for annotations"
    host.write(path, request("old", no_annotation, 700) + request("cart", no_annotation) + request("fine", "<nil>"))
    host.write(path, request("gone", f"canceled old pod sandbox: {no_annotation}"))
    await host.start()
    (event,) = host.board.ovnkube_log.value.events
    assert (event.kind, event.subject, event.message) == ("cni-no-annotation", "shop/cart", no_annotation)
