"""A lab with two agents on its node. One lives through the whole run, so that a leak shows; the other gets killed."""

import random
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Event

from lab.cluster import Lab
from lab.soak.credentials import Credentials
from lab.soak.subject import Subject

DISK = "/var/lib/soak"
DISK_BYTES = 1 << 20
# No round lasts this long unless it has failed.
_LONGEST_LOAD = 600


class Scene:
    def __init__(self, lab: Lab, seed: int) -> None:
        self.lab = lab
        self.node = node = lab.node
        self.chance = random.Random(seed)
        self.credentials = files = Credentials(lab)
        node.path(DISK).mkdir()
        node.run("mount", "-n", "-t", "tmpfs", "-o", f"size={DISK_BYTES}", "tmpfs", DISK)
        web = (f"--web.config.file={files.web_config}", f"--web.token-file={files.web_token}")
        token = f"--kubeconfig={files.kubeconfig}"
        self.steady = Subject(node, "steady", 9068, lab.folder, f"{DISK}/steady", token, *web)
        self.mortal = Subject(node, "mortal", 9069, lab.folder, f"{DISK}/mortal", *web)
        self.subjects = (self.steady, self.mortal)

    def keep_doing(self, undo: ExitStack, step: Callable[[], object], every: float) -> None:
        """Repeat a step on the node, in the background, until the disturbance ends."""
        ended = Event()

        def repeat() -> None:
            for _ in range(round(_LONGEST_LOAD / every)):
                step()
                if ended.wait(every):
                    return

        work = undo.enter_context(ThreadPoolExecutor(max_workers=1)).submit(self.node.call, repeat)
        undo.callback(work.result)
        undo.callback(ended.set)
