"""Disturbances of the agent's own machine: its logs, disk, clock, port and process."""

import errno
import os
import socket
import ssl
import time
from collections import deque
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from functools import partial
from http.client import HTTPSConnection

from asyncinotify import Inotify, Mask

from lab import web
from lab.errors import LabError
from lab.faults import inject
from lab.node.ovs import VSWITCHD_LOG
from lab.soak.invariants import is_kept
from lab.soak.scene import DISK, DISK_BYTES, Scene
from lab.soak.subject import Subject
from lab.waiting import wait_until

LONG_LINE = 100_000_000
STORM_ROUTES, STORM_LINKS = 10_000, 200
SLOW_CALLERS = 300  # for each agent
_CLOCK_STEPS = (90, 3600, 400 * 86400)
_LOOP = "over max translation depth 64 on bridge br-int while processing tcp,in_port=1,nw_dst=10.128.0.9,tp_dst=8080"


def log_a_loop(scene: Scene, undo: ExitStack) -> None:
    """Written for ovs-vswitchd, which limits its own to one a minute."""

    def write() -> None:
        with open(VSWITCHD_LOG, "a") as log:
            stamp = datetime.now(UTC).isoformat(timespec="milliseconds").removesuffix("+00:00")
            log.write(f"{stamp}Z|00028|ofproto_dpif_xlate(handler1)|WARN|{_LOOP}\n")

    scene.keep_doing(undo, write, every=0.5)


def rotate_logs(scene: Scene, _: ExitStack) -> None:
    node = scene.node
    log = node.path(VSWITCHD_LOG)
    for way in scene.chance.sample(["rename", "truncate", "delete"], 3):
        if way == "rename":
            log.replace(f"{log}.1")
        elif way == "delete":
            log.unlink()
        else:
            os.truncate(log, 0)
        node.run("ovs-appctl", "vlog/reopen")
    for container in (node.controller_log.path, node.ovnkube_log.path):
        container.replace(f"{container}.20260105-100000")
        container.touch()


def write_long_line(scene: Scene, undo: ExitStack) -> None:
    log = scene.node.path(VSWITCHD_LOG)
    undo.callback(os.truncate, log, 0)
    # Others append between the pieces only if the daemon has something to say just then.
    with log.open("ab") as file:
        for _ in range(100):
            file.write(b"x" * (LONG_LINE // 100))
        file.write(b"\n")


def storm_netlink(scene: Scene, _: ExitStack) -> None:
    routes = (f"route add 100.100.{n >> 8}.{n & 255} dev ovn-k8s-mp0 table 99" for n in range(STORM_ROUTES))
    links = (f"link add storm{n} group 99 up type veth" for n in range(STORM_LINKS))
    scene.node.ip(*routes, *links, "route flush table 99", "link delete group 99")


def step_clock(scene: Scene, undo: ExitStack) -> None:
    """There and back, so there is a step of either sign."""
    step = scene.chance.choice(_CLOCK_STEPS)
    undo.callback(_set_clocks, scene, 0)
    _set_clocks(scene, scene.chance.choice((step, -step)))


def _set_clocks(scene: Scene, offset: int) -> None:
    for subject in scene.subjects:
        subject.set_clock(offset)
    wait_until(
        lambda: all(abs(subject.clock() - time.time() - offset) < 30 for subject in scene.subjects),
        "the agents to go on looking after their clock was stepped",
    )


def kill_in_mid_write(scene: Scene, _: ExitStack) -> None:
    """A kill -9 races the write and often loses. So a second time the kernel ends it, at a chosen byte of the file."""
    subject = scene.mortal

    def kill_when_it_writes() -> None:
        with Inotify(sync_timeout=120) as writes:
            writes.add_watch(subject.state_file.parent, Mask.CREATE | Mask.MODIFY)
            with inject(scene.node, "mp0-down"):  # a new finding is worth saving
                writes.sync_get()
                subject.agent.process.kill()

    def cut_its_write_short() -> None:
        subject.die_at_byte(1 + round(scene.chance.random() * subject.state_file.stat().st_size / 2))
        with inject(scene.node, "mp0-down"):
            wait_until(subject.agent.process.poll, f"the {subject.name} agent to die in its write")

    for end in (kill_when_it_writes, cut_its_write_short):
        with subject.lock:
            end()
            subject.agent.process.wait()
            stored = subject.stored_history()
            subject.start()
        if stored and not is_kept(stored[-1], subject.history()):
            raise LabError(f"The {subject.name} agent came back without its stored history.")


def fill_disk(scene: Scene, undo: ExitStack) -> None:
    ballast = undo.enter_context(scene.node.path(f"{DISK}/ballast").open("wb", buffering=0))
    undo.callback(os.unlink, ballast.name)

    def fill() -> None:
        try:
            ballast.write(bytes(DISK_BYTES))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise

    fill()
    scene.keep_doing(undo, fill, every=0.2)


def crowd_the_port(scene: Scene, undo: ExitStack) -> None:
    """Callers that say nothing, stall in a TLS handshake, or send a request a byte at a time. They keep coming."""
    callers: deque[tuple[socket.socket, bytes]] = deque()
    habits = ((b"", b""), (b"\x16\x03\x01\x20\x00", b"\x01"), (b"GET /metrics HTTP/1.1\r\nX-Slow: ", b"a"))
    most = SLOW_CALLERS * len(scene.subjects)

    def hang_up(keep: int) -> None:
        while len(callers) > keep:
            callers.popleft()[0].close()

    def step() -> None:
        for number in range(most // 10 if callers else most):
            caller = socket.create_connection(
                ("127.0.0.1", scene.subjects[number % len(scene.subjects)].port), 60, ("127.0.0.2", 0)
            )
            opening, drip = habits[number % len(habits)]
            callers.append((caller, drip))
            with suppress(OSError):
                caller.send(opening)
        hang_up(keep=most)
        for caller, drip in callers:
            with suppress(OSError):  # the agent hangs up on most
                caller.send(drip)

    undo.callback(hang_up, keep=0)
    scene.node.call(step)
    scene.keep_doing(undo, step, every=1)


def rotate_web_credentials(scene: Scene, _: ExitStack) -> None:
    files = scene.credentials
    old_token = files.web_token.read_text()
    files.rotate_web()
    # It trusts the new certificate alone.
    tls = ssl.create_default_context(cafile=files.web_certificate)
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN

    def status(subject: Subject, token: str) -> int:
        connection = HTTPSConnection(str(scene.node.plan.address), subject.port, timeout=60, context=tls)
        return web.request(scene.node, connection, "GET", "/history", {"Authorization": f"Bearer {token}"}).status

    def follows(subject: Subject) -> bool:
        with suppress(ssl.SSLCertVerificationError):
            return (status(subject, files.web_token.read_text()), status(subject, old_token)) == (200, 401)
        return False

    for subject in scene.subjects:
        wait_until(partial(follows, subject), f"the {subject.name} agent to take its new certificate and token")
