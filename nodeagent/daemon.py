"""`nodeagent run`: the agent, its web server, and its dealings with whatever started it."""

import asyncio
import logging
import signal
from contextlib import suppress
from dataclasses import replace

from nodeagent import __version__
from nodeagent.agent.agent import Agent
from nodeagent.agent.heap import keep_heap_small
from nodeagent.model.addresses import split_host_port
from nodeagent.render.text import verdict_line
from nodeagent.settings import Settings, WebSettings
from nodeagent.stale_mounts import wait_for_stale_mount
from nodeagent.systemd_notify import Notifier
from nodeagent.watchdog import end_if_stuck
from nodeagent.web.access import is_loopback
from nodeagent.web.server import serve

EXIT_RESTART_ME = 75  # EX_TEMPFAIL

log = logging.getLogger(__name__)


def _public_port(settings: WebSettings) -> int | None:
    """All nodes' agents are taken to share it."""
    for address in settings.listen_addresses:
        with suppress(ValueError):  # `serve` says what is wrong with it
            host, port = split_host_port(address)
            if host != "localhost" and not is_loopback(host):
                return port
    return None


async def run_daemon(settings: Settings, web_settings: WebSettings) -> int:
    """Returns the exit status."""
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    notifier = Notifier()
    settings = replace(settings, peer_port=_public_port(web_settings) or settings.peer_port)
    agent = Agent(settings, lambda assessment: notifier.status(verdict_line(assessment.report, dated=False)))
    async with serve(agent, web_settings), asyncio.TaskGroup() as group:
        log.info("nodeagent %s watches node %s", __version__, settings.node_name)
        stale_mount = group.create_task(wait_for_stale_mount(settings))
        stale_mount.add_done_callback(lambda _: stop.set())
        watchdogs = notifier.keep_watchdog_fed(agent.is_working), end_if_stuck(agent.is_working)
        jobs = keep_heap_small(settings.interval), agent.run(), *watchdogs
        workers = [group.create_task(job) for job in jobs]
        notifier.ready()
        await stop.wait()
        notifier.stopping()
        for task in (stale_mount, *workers):
            task.cancel()
    if stale_mount.cancelled():
        return 0
    log.warning("The host re-created %s. Ending, so that a restart mounts the new one.", stale_mount.result())
    return EXIT_RESTART_ME
