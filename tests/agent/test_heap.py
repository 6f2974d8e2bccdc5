import subprocess
import sys

# In a process of its own, as the allocator's settings are for good.
SCATTERED = """
import asyncio, psutil
from nodeagent.agent.heap import keep_heap_small
from nodeagent.sources.base import until

def mib():
    return psutil.Process().memory_info().rss >> 20

async def main():
    before = mib()
    blocks = [b"x" * 50_000 for _ in range(1000)]
    blocks = blocks[9::10]  # each holds the gap below it in the heap
    held = mib() - before
    trimming = asyncio.create_task(keep_heap_small(0.01))
    print(held > 40, await until(lambda: mib() - before < 10, 30))

asyncio.run(main())
"""


def test_memory_that_was_freed_in_scattered_pieces_goes_back_to_the_node():
    assert subprocess.check_output([sys.executable, "-c", SCATTERED], text=True).split() == ["True", "True"]
