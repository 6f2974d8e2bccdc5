"""A connection through mp0 to OpenShift's network-check-target pod, which is there to be probed."""

import asyncio
from functools import partial

from nodeagent.model.addresses import join_host_port, literal_address
from nodeagent.model.facts import MANAGEMENT_PORT, Probe
from nodeagent.settings import Settings
from nodeagent.sources.base import PollingSource
from nodeagent.sources.board import Board
from nodeagent.sources.probes.attempt import Attempt, bind_to_management_port, open_socket, twice_if_failing

PORT = 8080


class LocalPodSource(PollingSource):
    restartable = True

    def __init__(self, settings: Settings, board: Board) -> None:
        super().__init__(settings, board, board.local_pod)
        self._addresses: tuple[str, ...] = ()
        board.pods.on_change(self._pods_changed)
        if not settings.one_shot:
            board.kernel.on_change(self.refresh)

    def _pods_changed(self) -> None:
        pods = self.board.pods.value
        target = next((pod for pod in pods.networked if pod.check_target), None) if pods else None
        addresses = tuple(filter(literal_address, target.addresses[:2])) if target else ()
        before, self._addresses = self._addresses, addresses
        if addresses != before or not self.board.local_pod.settled or self.board.local_pod.value is None:
            self.refresh()

    async def look(self) -> None:
        slot, pods = self.board.local_pod, self.board.pods
        if pods.value is None:
            if pods.settled:
                slot.fail(f"the node's pods are not known: {pods.problem}")
            return
        if not self._addresses:
            slot.mark_absent("no network-check-target pod runs here")
            return
        probes = await asyncio.gather(*(twice_if_failing(partial(self._probe, ip)) for ip in self._addresses))
        if pods.problem and not all(probe.ok for probe in probes):
            slot.fail("the pod as last seen does not answer, but it may have gone since")
        else:
            slot.set(tuple(probes), valid_for=self.valid_for)

    async def _probe(self, address: str) -> Probe:
        attempt = Attempt(join_host_port(address, PORT), "route")
        return await attempt.run(partial(_connect, address), self.settings.probe_timeout)


async def _connect(address: str, attempt: Attempt) -> str:
    with open_socket(address) as connection:
        bind_to_management_port(connection)
        attempt.interface = MANAGEMENT_PORT
        attempt.enter("connect")
        try:
            await asyncio.get_running_loop().sock_connect(connection, (address, PORT))
        except ConnectionRefusedError:
            return "reached, though it is not listening"
    return "connected"
