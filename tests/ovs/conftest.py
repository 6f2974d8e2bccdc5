import asyncio
import threading
from contextlib import ExitStack, closing

import pytest

from lab.host import Host
from lab.node.ovs import Ovs
from lab.waiting import wait_until
from nodeagent.settings import Settings
from nodeagent.sources.board import Board
from nodeagent.sources.ovs import ovs_sources


class RunningSources:
    """The sources on a loop of their own, so that a test can break the lab while they look."""

    def __init__(self, settings):
        self.board = Board()
        self.sources = ovs_sources(settings, self.board)
        self.errors = []
        self._loop = asyncio.new_event_loop()
        self._loop.set_exception_handler(lambda _, context: self.errors.append(context))
        self._tasks = [self._loop.create_task(source.run()) for source in self.sources]
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._thread.start()

    def call(self, function):
        async def call():
            return function()

        return asyncio.run_coroutine_threadsafe(call(), self._loop).result()

    def refresh(self):
        self.call(lambda: [source.wake(afresh=True) for source in self.sources])

    def fact(self, name):
        return self.call(self.board.slots[name].fact)

    def until(self, name, condition):
        """The first fact in that slot, after its first try, that meets the condition."""

        def meeting():
            settled, fact = self.board.slots[name].settled, self.fact(name)
            return fact if settled and condition(fact) else None

        return wait_until(meeting, f"another {name} than {self.fact(name)}", interval=0.01)

    def value(self, name, condition=lambda _: True):
        return self.until(name, lambda fact: fact.problem is None and condition(fact.value)).value

    def state(self, name, state):
        return self.value(name, lambda daemon: daemon.state == state)

    def problem(self, name, text=""):
        return self.until(name, lambda fact: fact.problem and text in fact.problem)

    def close(self):
        async def stop():
            crashed = [task.exception() for task in self._tasks if task.done()]
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)
            await asyncio.sleep(0)
            return crashed, asyncio.all_tasks() - {asyncio.current_task()}

        crashed, left_over = asyncio.run_coroutine_threadsafe(stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        assert not crashed
        assert not left_over
        assert not self.errors


@pytest.fixture
def watch():
    """Starts the sources. Their beat is an hour unless given, so a change that they see came as an event."""
    with ExitStack() as stack:

        def start(root, **settings):
            defaults = {"node_name": "w0", "host_root": root, "interval": 3600, "probe_timeout": 30}
            return stack.enter_context(closing(RunningSources(Settings(**defaults | settings))))

        yield start


@pytest.fixture
def host():
    """A machine with a real ovsdb-server and nothing else."""
    with closing(Host("database")) as host:
        host.database = Ovs(host).database
        host.database.start()
        host.run("ovs-vsctl", "--no-wait", "init", "--", "add-br", "br-int")
        yield host
