"""Notices that a host folder mounted into the agent's container was deleted.

A bind mount stays with the folder that it was made from. When Open vSwitch deletes its run folder and makes it anew,
the container keeps the dead one, empty for good, and only a restart mounts the new one.
"""

import asyncio
import time

from nodeagent.settings import Settings, is_deleted
from nodeagent.sources.beat import next_beat

HOST_FOLDERS = ("/run/openvswitch", "/run/ovn", "/run/ovn-ic", "/var/log/openvswitch")


async def wait_for_stale_mount(settings: Settings) -> str:
    """Return the path of a mount whose source was deleted, once there is one."""
    given = [settings.ovs_run_dir, settings.ovn_run_dir, settings.ovs_log and settings.ovs_log.parent]
    folders = [*map(settings.host_path, HOST_FOLDERS), *filter(None, given)]
    while True:
        # Waiting first keeps a restart that did not help from becoming a tight loop.
        now = time.monotonic()
        await asyncio.sleep(next_beat(now, settings.interval, settings.interval) - now)
        for folder in folders:
            if is_deleted(folder):
                return str(folder)
