"""`make soak MINUTES=0 SEED=1`: one turn of each disturbance."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
@pytest.mark.timeout(1500)
def test_every_invariant_holds():
    command = [sys.executable, "-m", "lab.soak", "--minutes=0", "--seed=1"]
    assert subprocess.run(command, cwd=Path(__file__).parents[2]).returncode == 0
