import os
import subprocess
import sys

import pytest


@pytest.fixture
def nodeagent(tmp_path):
    """Runs the command in an empty folder, with none of the caller's settings."""

    def run(*arguments, env=None, stdin=b"", before=""):
        program = f"{before}\nfrom nodeagent.cli.main import main\nmain()"
        result = subprocess.run(
            [sys.executable, "-c", program, *map(str, arguments)],
            input=stdin,
            capture_output=True,
            cwd=tmp_path,
            env={"PATH": os.defpath, "HOME": str(tmp_path), "NODEAGENT_HOST_ROOT": str(tmp_path), **(env or {})},
            timeout=120,
        )
        return result.returncode, result.stdout.decode(), result.stderr.decode()

    return run
