"""While no peer answers: do Geneve packets reach this node, and do they reach its Geneve device?"""

from contextlib import ExitStack, closing

from nodeagent.model.addresses import address
from nodeagent.model.facts import Kernel, TunnelIntake
from nodeagent.settings import Settings
from nodeagent.sources.base import PollingSource
from nodeagent.sources.board import Board
from nodeagent.sources.kernel.proc_net import packets_received, read_live, refused_datagrams
from nodeagent.sources.kernel.tap import tap_datagrams

ENOUGH_PACKETS = 5  # more than can be on their way from the link to the device
INTERVALS_IN_A_BEAT = 12  # while it counts nothing. The tunnels' probes wake it


class _Tally:
    def __init__(self, kernel: Kernel, device: str, port: int) -> None:
        self._device = device
        # Before the taps open, and read after them, so that no packet counts as arrived and not as delivered.
        self._delivered, self._refused = packets_received(read_live, device) or 0, refused_datagrams(read_live)
        with ExitStack() as stack:
            self._taps = [
                stack.enter_context(closing(tap_datagrams(end.interface, address(end.address), port)))
                for end in kernel.tunnel_ends
                if end.interface
            ]
            self.close = stack.pop_all().close

    def so_far(self) -> TunnelIntake:
        arrived = sum(tap.count() for tap in self._taps)
        delivered = (packets_received(read_live, self._device) or 0) - self._delivered
        return TunnelIntake(arrived, delivered, refused_datagrams(read_live) - self._refused)


class TunnelIntakeSource(PollingSource):
    reads = ("switch",)

    def __init__(self, settings: Settings, board: Board) -> None:
        super().__init__(settings, board, board.tunnel_intake)
        self._tally: _Tally | None = None
        self._intake = TunnelIntake()
        board.tunnels.on_change(self.wake)
        board.kernel.on_change(self._start_over)

    async def run(self) -> None:
        try:
            await super().run()
        finally:
            self._stop_counting()

    async def look(self) -> None:
        try:
            self._count()
        except OSError as error:
            self._stop_counting()
            hint = "grant CAP_NET_RAW" if isinstance(error, PermissionError) else None
            self.board.tunnel_intake.fail(f"cannot count Geneve packets: {error.strerror}", hint)
            return
        self.period = self.settings.interval * (1 if self._tally else INTERVALS_IN_A_BEAT)
        self.board.tunnel_intake.set(self._intake, valid_for=self.valid_for)

    def _count(self) -> None:
        kernel, switch, tunnels = self.board.kernel.value, self.board.switch.value, self.board.tunnels.value
        # A one-shot has only one round of probes, so it counts from the start.
        is_wanted = tunnels.are_all_silent if tunnels else self.settings.one_shot
        if not (is_wanted and switch and switch.geneve_port and kernel and kernel.tunnel_device):
            self._stop_counting()
            return
        if self._tally:
            intake = self._tally.so_far()
            if intake.arrived < ENOUGH_PACKETS:
                return
            self._stop_counting()
            self._intake = intake
        self._tally = _Tally(kernel, kernel.tunnel_device.name, switch.geneve_port)

    def _start_over(self) -> None:
        self._stop_counting()
        self.wake()

    def _stop_counting(self) -> None:
        if self._tally:
            self._tally.close()
        self._tally, self._intake = None, TunnelIntake()
