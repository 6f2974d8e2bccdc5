"""A whole lab: `with Lab() as lab:`."""

import os
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Self

from lab import dns, programs
from lab.control_plane import ControlPlane, objects
from lab.errors import LabError
from lab.host import PRIVATE_FOLDERS
from lab.node import Node, ovn, residents, transit
from lab.node.plan import Plan
from lab.options import Options


class Lab:
    """Takes the fields of `Options`. It makes no link in the caller's namespace, so labs can run side by side."""

    def __init__(self, **options: Any) -> None:
        self.options = Options(**options)

    def __enter__(self) -> Self:
        _check_machine()
        with ExitStack() as stack:
            # Every machine of the lab sees this folder.
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="nodeagent-lab-")))
            self.control_plane = stack.enter_context(closing(ControlPlane(self.options, self.folder)))
            self.api = self.control_plane.api
            self.admin_kubeconfig = self.control_plane.admin_kubeconfig
            self.agent_kubeconfig = self.control_plane.agent_kubeconfig
            plans = [Plan(self.options, index) for index in range(self.options.nodes)]
            self.nodes = [stack.enter_context(closing(Node(plan, self.control_plane))) for plan in plans]
            self.node = self.nodes[0]
            self._start()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _start(self) -> None:
        self.control_plane.launch()
        central = None
        if self.options.central_databases:
            central = ovn.central_databases(self.control_plane, self.control_plane.addresses[0])
        for node in self.nodes:
            node.peers = [peer for peer in self.nodes if peer is not node]
            node.boot(central)
            if self.options.tunnels and not central:
                transit.join(node.ovn, node.plan, [peer.plan for peer in node.peers])
        self.control_plane.populate()
        if self.options.canary:
            dns.create_service(self.api, self.options.ip_families[0])
            objects.create_namespace(self.api, residents.CANARY_NAMESPACE)
        for node in self.nodes:
            node.join()
        if self.options.canary:
            dns.publish(self.nodes)
        for node in self.nodes:
            node.wait_until_healthy()


def _check_machine() -> None:
    if os.geteuid() != 0:
        raise LabError("The lab makes namespaces. Run it through `python -m lab.isolate`, as the Makefile does.")
    if not os.access("/dev/net/tun", os.R_OK | os.W_OK):
        raise LabError("Open vSwitch needs /dev/net/tun, which is missing or not writable.")
    programs.require(*programs.LAB_GROUPS)
    for program in ("curl", "openssl", "unshare", "nsenter"):
        programs.find(program)
    for needed in (programs.cache(), Path(sys.prefix), Path(tempfile.gettempdir())):
        for hidden in PRIVATE_FOLDERS:
            if needed.is_relative_to(hidden):
                raise LabError(f"The lab's machines have their own {hidden}, so they cannot see {needed}. Move it.")
