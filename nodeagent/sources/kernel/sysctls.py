"""The kernel settings that OVN-Kubernetes depends on."""

from collections.abc import Callable

from nodeagent.model.facts import MANAGEMENT_PORT, Sysctls
from nodeagent.settings import Settings
from nodeagent.sources.base import PollingSource
from nodeagent.sources.board import Board


class SysctlSource(PollingSource):
    def __init__(self, settings: Settings, board: Board) -> None:
        super().__init__(settings, board, board.sysctls)
        board.kernel.on_change(self.wake)

    async def look(self) -> None:
        try:
            self.board.sysctls.set(read_sysctls(), valid_for=self.valid_for)
        except OSError as error:
            self.board.sysctls.fail(f"cannot read {error.filename}: {error.strerror}")


def read_sysctl(name: str) -> int | None:
    """Not under --host-root: any mount of /proc shows the reader's own network namespace."""
    try:
        with open(f"/proc/sys/net/{name}", "rb", buffering=0) as file:
            return int(file.read(32))
    except FileNotFoundError:
        return None


def read_sysctls(read: Callable[[str], int | None] = read_sysctl) -> Sysctls:
    """`read` takes a path under /proc/sys/net."""
    ipv4 = read(f"ipv4/conf/{MANAGEMENT_PORT}/forwarding")
    ipv6 = read("ipv6/conf/all/forwarding")
    if ipv6 == 0:
        ipv6 = read(f"ipv6/conf/{MANAGEMENT_PORT}/force_forwarding") or read(f"ipv6/conf/{MANAGEMENT_PORT}/forwarding")
    own_filter = read(f"ipv4/conf/{MANAGEMENT_PORT}/rp_filter")
    return Sysctls(
        ipv4_forwarding=None if ipv4 is None else bool(ipv4),
        ipv6_forwarding=None if ipv6 is None else bool(ipv6),
        # The kernel goes by the greater of the two.
        reverse_path_filter=None if own_filter is None else max(own_filter, read("ipv4/conf/all/rp_filter") or 0),
        conntrack_count=read("netfilter/nf_conntrack_count"),
        conntrack_max=read("netfilter/nf_conntrack_max"),
    )
