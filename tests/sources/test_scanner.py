"""Callers share scans, and scans keep to their allowance."""

import asyncio
from pathlib import Path

import pytest

from nodeagent.model.facts import Facts
from nodeagent.ovn.audits.frame import Untried
from nodeagent.ovn.scan import Scan, Summary
from nodeagent.settings import Settings
from nodeagent.sources.ovs.scanner import ALLOWANCE, Scanner, TooManyScans


class Costly(Scanner):
    now = scans = 0

    def __init__(self):
        super().__init__(Settings(node_name="n7"), lambda: self.now)

    async def _read_northbound(self):
        self.scans += 1
        self._cost = 0.4 * ALLOWANCE
        await asyncio.sleep(0)
        return Scan(Summary("n7", []), [])


def test_callers_share_a_scan_and_a_third_must_wait():
    async def play():
        scanner = Costly()
        for scanner.now in (0, 15):
            await asyncio.gather(*(scanner.scan(Facts(), 1) for _ in range(20)))
        scanner.now = 20
        await scanner.scan(Facts(), 5)
        with pytest.raises(TooManyScans) as refusal:
            await scanner.scan(Facts(), 4)
        assert (scanner.scans, refusal.value.wait) == (2, 40)
        scanner.now = 60
        await scanner.scan(Facts(), 0)
        assert scanner.scans == 3

    asyncio.run(play())


def test_a_missing_database_is_no_empty_scan(tmp_path: Path):
    with pytest.raises(Untried, match="no socket"):
        asyncio.run(Scanner(Settings(node_name="n7", ovn_run_dir=tmp_path)).scan(Facts(), 0))
