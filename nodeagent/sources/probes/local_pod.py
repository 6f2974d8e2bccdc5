"""A connection through mp0 to OpenShift's network-check-target pod, which is there to be probed."""

from functools import partial

from msgspec.structs import replace

from nodeagent.model.addresses import join_host_port, literal_address
from nodeagent.model.facts import Probe
from nodeagent.settings import Settings
from nodeagent.sources.board import Board
from nodeagent.sources.probes.attempt import probe_tcp
from nodeagent.sources.probes.prober import CannotProbe, NoTarget, NotYet, ProbeKind, Prober

PORT = 8080
LOCAL_POD = ProbeKind("local_pod", "host", partial(probe_tcp, by_mp0=True))


class LocalPodSource(Prober[tuple[Probe, ...]]):
    def __init__(self, settings: Settings, board: Board) -> None:
        super().__init__(settings, board, board.local_pod)
        self._addresses: tuple[str, ...] = ()
        board.pods.on_change(self._pods_changed)
        if not settings.one_shot:
            board.kernel.on_change(self._kernel_changed)

    def _pods_changed(self) -> None:
        pods = self.board.pods.value
        target = next((pod for pod in pods.networked if pod.check_target), None) if pods else None
        addresses = tuple(filter(literal_address, target.addresses[:2])) if target else ()
        before, self._addresses = self._addresses, addresses
        last = self.board.local_pod.value
        if addresses != before or last is None or any(probe.may_be_gone for probe in last):
            self.wake(afresh=True)

    def _kernel_changed(self) -> None:
        self.wake(afresh=True)

    async def measure(self) -> tuple[Probe, ...]:
        pods = self.board.pods
        if pods.value is None:
            raise CannotProbe(f"the node's pods are not known: {pods.problem}") if pods.settled else NotYet
        if not self._addresses:
            raise NoTarget("no network-check-target pod runs here")
        probes = await self.each(LOCAL_POD, (join_host_port(each, PORT) for each in self._addresses))
        return tuple(replace(probe, may_be_gone=bool(pods.problem) and not probe.ok) for probe in probes)
