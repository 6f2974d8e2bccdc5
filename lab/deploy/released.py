"""The last release, from the repository's history: what an upgrade starts from."""

import subprocess
from pathlib import Path

from lab.errors import LabError
from lab.programs.wheels import CHECKOUT

COMMIT = "cb53ef2"  # 0.2.0
REPOSITORY, TAG = "localhost/released", "0.2.0"


def extract(part: str, into: Path) -> Path:
    archive = subprocess.run(["git", "-C", CHECKOUT, "archive", COMMIT, part], capture_output=True)
    if archive.returncode != 0:
        raise LabError(f"The upgrade test needs a clone with the commit {COMMIT}: {archive.stderr.decode()}")
    subprocess.run(["tar", "-x", "-C", into], input=archive.stdout, check=True)
    return into / part
