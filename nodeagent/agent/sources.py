"""Every source, and keeping each one running whatever the others do."""

import asyncio
import logging

from nodeagent.model.text import printable
from nodeagent.own_troubles import NO_DESCRIPTORS, is_lack_of_descriptors
from nodeagent.settings import Settings
from nodeagent.sources.base import Source
from nodeagent.sources.board import Board
from nodeagent.sources.cni_servers import MultusSource, OvnkubeSource
from nodeagent.sources.kernel.drops import BondSource, DropSource
from nodeagent.sources.kernel.host_networks import HostNetworksSource
from nodeagent.sources.kernel.netlink import NetlinkSource
from nodeagent.sources.kernel.processes import ProcessSource
from nodeagent.sources.kernel.sysctls import SysctlSource
from nodeagent.sources.kernel.tunnel_intake import TunnelIntakeSource
from nodeagent.sources.kubernetes import kubernetes_sources
from nodeagent.sources.kubernetes.source import ApiSource
from nodeagent.sources.logs import log_sources
from nodeagent.sources.ovs import ovs_sources
from nodeagent.sources.ovs.mac_bindings import MacBindingSource
from nodeagent.sources.peers.canaries import PeerCanarySource
from nodeagent.sources.peers.ends import PeerEndsSource
from nodeagent.sources.peers.nodes import PeerNodes
from nodeagent.sources.peers.tunnels import TunnelSource
from nodeagent.sources.probes.api_paths import ApiPathSource
from nodeagent.sources.probes.api_wire import ApiWireSource
from nodeagent.sources.probes.canary import CanarySource
from nodeagent.sources.probes.local_pod import LocalPodSource
from nodeagent.sources.probes.network_routers import NetworkRouterSource
from nodeagent.sources.probes.readiness import ReadinessSource
from nodeagent.sources.probes.router import RouterSource
from nodeagent.sources.probes.way_out import WayOutSource
from nodeagent.sources.trace.automatic import TraceSource
from nodeagent.sources.veths import VethSource

log = logging.getLogger(__name__)


def all_sources(settings: Settings, board: Board) -> list[Source]:
    """Nothing is sent until they run."""
    netlink = NetlinkSource(settings, board)
    api, *beside_api = kubernetes_sources(settings, board)
    assert isinstance(api, ApiSource)
    nodes = PeerNodes(settings.node_name, lambda: api.client)
    return [
        netlink,
        SysctlSource(settings, board),
        DropSource(settings, board),
        BondSource(settings, board),
        TunnelIntakeSource(settings, board),
        ProcessSource(settings, board),
        api,
        *beside_api,
        ApiPathSource(settings, board, netlink.interface_toward),
        ReadinessSource(settings, board, netlink.interface_toward),
        RouterSource(settings, board),
        HostNetworksSource(settings, board),
        NetworkRouterSource(settings, board),
        LocalPodSource(settings, board),
        CanarySource(settings, board, netlink.interface_toward),
        WayOutSource(settings, board, netlink.interface_toward),
        ApiWireSource(settings, board, netlink.interface_toward),
        TunnelSource(settings, board, nodes),
        PeerCanarySource(settings, board, nodes),
        PeerEndsSource(settings, board, lambda: api.client),
        *ovs_sources(settings, board),
        MacBindingSource(settings, board),
        TraceSource(settings, board),
        *log_sources(settings, board),
        OvnkubeSource(settings, board),
        MultusSource(settings, board),
        VethSource(settings, board),
    ]


async def keep_running(source: Source) -> None:
    last_problem = None
    while True:
        try:
            await source.run()
        except Exception as error:
            problem = NO_DESCRIPTORS if is_lack_of_descriptors(error) else printable(f"internal error: {error!r}")
            if problem not in (last_problem, NO_DESCRIPTORS):
                log.exception("%s failed, and will be started again", type(source).__name__)
            last_problem = problem
            for slot in source.slots:
                slot.fail(problem)
        source.busy = False
        await asyncio.sleep(source.settings.interval)
