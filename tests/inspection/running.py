"""`nodeagent inspect`, as a user runs it."""

import json
import subprocess
import sys


def run(*arguments, **options):
    command = [sys.executable, "-m", "nodeagent", "inspect", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)


def as_json(*arguments):
    return json.loads(run("-o", "json", *arguments).stdout)


def verdicts(*paths):
    """Each node's cause, or else its status."""
    return {node["node"]: node["reason"] or node["status"] for node in as_json(*paths)["nodes"]}
