import asyncio
import subprocess

from nodeagent.settings import Settings
from nodeagent.stale_mounts import wait_for_stale_mount


async def test_only_a_mount_whose_source_was_deleted_is_stale(tmp_path):
    source, mount = tmp_path / "source", tmp_path / "host/run/openvswitch"
    source.mkdir()
    mount.mkdir(parents=True)
    subprocess.run(["mount", "--bind", source, mount], check=True)
    try:
        settings = Settings(node_name="w0", host_root=tmp_path / "host", interval=0.001)
        waiting = asyncio.create_task(wait_for_stale_mount(settings))
        await asyncio.wait([waiting], timeout=0.1)
        assert not waiting.done(), "an empty mount and missing folders are healthy"
        source.rmdir()
        source.mkdir()
        assert await asyncio.wait_for(waiting, 30) == str(mount)
    finally:
        subprocess.run(["umount", mount], check=True)
