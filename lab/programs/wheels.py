"""The pinned Python packages that building and installing the agent need, for tests that have no index."""

import hashlib
import subprocess
import sys
from pathlib import Path

from lab.errors import LabError

CHECKOUT = Path(__file__).resolve().parents[2]


class Wheels:
    def __init__(self, *requirement_files: str) -> None:
        self._files = [CHECKOUT / name for name in requirement_files]

    def __repr__(self) -> str:
        """Names the cache's folder, so it changes with the pins and the interpreter."""
        pins = hashlib.sha256(b"".join(file.read_bytes() for file in self._files)).hexdigest()
        return f"Wheels({pins}, {sys.implementation.cache_tag})"

    def unpack(self, folder: Path) -> None:
        command = [sys.executable, "-m", "pip", "download", "--quiet", "--require-hashes", f"--dest={folder}"]
        if subprocess.run([*command, *(f"--requirement={file}" for file in self._files)]).returncode != 0:
            raise LabError("pip could not download the pinned packages.")
