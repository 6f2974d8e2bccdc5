"""Loads that come on top of a fault that the agents have already named."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Barrier

from lab import hardship
from lab.errors import LabError
from lab.soak.scene import Scene
from lab.waiting import wait_until

ROUTES, CALLERS, FLAPS = 5000, 100, 3
_STARVED_FOR, _WITHOUT_DESCRIPTORS_FOR = 6, 3
_STRICT, _LOOSE = 1, 2


def starve(scene: Scene, _: ExitStack) -> None:
    with ExitStack() as meanwhile:
        for subject in scene.subjects:
            meanwhile.enter_context(subject.lock)
            meanwhile.enter_context(hardship.starved(subject.agent.pid))
        time.sleep(_STARVED_FOR)


def take_descriptors(scene: Scene, _: ExitStack) -> None:
    with ExitStack() as meanwhile:
        for subject in scene.subjects:
            meanwhile.enter_context(subject.lock)
            meanwhile.enter_context(hardship.out_of_descriptors(subject.agent.pid, scene.chance.choice((0, 3, 9))))
        time.sleep(_WITHOUT_DESCRIPTORS_FOR)


def add_routes(scene: Scene, undo: ExitStack) -> None:
    undo.callback(scene.node.ip, "route flush root 100.100.0.0/16")
    scene.node.ip(*(f"route add 100.100.{n >> 8}.{n & 255} dev br-ex" for n in range(ROUTES)))


def label_as_dpu(scene: Scene, undo: ExitStack) -> None:
    node = scene.node
    undo.callback(node.api.patch, node.api_path, {"metadata": {"labels": {"dpu": None}}})
    node.api.patch(node.api_path, {"metadata": {"labels": {"dpu": "true"}}})


def call_all_at_once(scene: Scene, _: ExitStack) -> None:
    together = Barrier(CALLERS)

    def ask() -> bytes:
        with socket.create_connection(("127.0.0.1", scene.steady.port), 60) as connection:
            together.wait(60)
            connection.sendall(b"GET /diagnose HTTP/1.1\r\nHost: localhost\r\n\r\n")
            return connection.recv(12)

    with ThreadPoolExecutor(CALLERS) as threads:
        answers = set(threads.map(lambda _: scene.node.call(ask), range(CALLERS)))
    if not answers <= {b"HTTP/1.1 200", b"HTTP/1.1 503"}:
        raise LabError(f"{CALLERS} callers at once got {answers}.")


def flap_a_finding(scene: Scene, undo: ExitStack) -> None:
    node, subject = scene.node, scene.steady
    reason, setting = "ReversePathFilterStrict", "ipv4/conf/ovn-k8s-mp0/rp_filter"
    undo.callback(node.sysctl, {setting: _LOOSE})
    for _ in range(FLAPS):
        node.sysctl({setting: _STRICT})
        wait_until(lambda: reason in subject.verdict().reasons, f"{reason} to appear")
        node.sysctl({setting: _LOOSE})
        wait_until(lambda: reason not in subject.verdict().reasons, f"{reason} to clear")
    entries = [entry for entry in subject.history() if entry["reason"] == reason]
    if [entry.get("count", 1) >= FLAPS for entry in entries[-2:]] != [True, True]:
        raise LabError(f"The repeats of a flapping finding were not folded: {entries}")


def run_a_second_time(scene: Scene, _: ExitStack) -> None:
    """Under another name, so that the stored state looks foreign to it. The watchdog sees if that state is lost."""
    subject = scene.steady
    options = (f"--web.listen-address=:{subject.port}", f"--state-dir={subject.state_folder}", "--node-name=another")
    if "cannot listen" not in (output := scene.node.run("nodeagent", "run", *options, check=False).stderr):
        raise LabError(f"A second agent on the same port said: {output}")
    subject.stored_history()
