import asyncio
import subprocess

import pytest

from lab import programs, syscalls
from nodeagent.settings import Settings
from nodeagent.sources.board import Board


@pytest.fixture
def ip():
    """Moves the test, and the threads that it starts, to an empty network namespace. Runs `ip` commands there."""

    def run(*commands):
        subprocess.run([programs.find("ip"), "-batch", "-"], input="\n".join(commands) + "\n", text=True, check=True)

    with open("/proc/thread-self/ns/net") as home:
        syscalls.unshare(syscalls.CLONE_NEWNET)
        run("link set lo up")
        yield run
        syscalls.setns(home.fileno())


@pytest.fixture
def board():
    return Board()


@pytest.fixture
def settings():
    """With so long an interval, only an event can explain a second look."""
    return Settings(node_name="n7", interval=3600)


@pytest.fixture
async def start():
    tasks = []

    def start_source(source):
        tasks.append(asyncio.create_task(source.run()))
        return source

    yield start_source
    for task in tasks:
        task.cancel()
    endings = await asyncio.gather(*tasks, return_exceptions=True)
    assert all(isinstance(ending, asyncio.CancelledError) for ending in endings), endings
