import subprocess
import sys

LOADED = """
import sys
from nodeagent.cli.lean_imports import lean_imports
with lean_imports():
    import nodeagent.daemon
print(*sys.modules)
"""
# Each takes about a MiB or more.
NEEDLESS = {"frozenlist._frozenlist", "psutil", "pyroute2.ndb", "unittest", "unittest.mock"}
FOR_WORKSTATIONS = {"nodeagent.archive", "nodeagent.fleet", "nodeagent.inspection", "nodeagent.saved_logs"}


def test_the_daemon_loads_nothing_large_that_it_does_not_use():
    loaded = set(subprocess.check_output([sys.executable, "-c", LOADED], text=True).split())
    assert "aiohttp" in loaded
    assert not loaded & (NEEDLESS | FOR_WORKSTATIONS)
