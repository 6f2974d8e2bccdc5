"""The alerts' runbooks, which are written as Markdown and ship inside the package."""

import re
from importlib.resources import files

_LINK = re.compile(r"\[([^]]+)\]\([^)]+\)")


def alerts_markdown() -> str:
    return files("nodeagent.runbooks").joinpath("alerts.md").read_text(encoding="utf-8")


def alert_runbooks() -> dict[str, str]:
    """By the alert's name, for a terminal, where the manual's links lead nowhere."""
    _, *parts = re.split(r"^## (\w+)\n", _LINK.sub(r"\1", alerts_markdown()), flags=re.MULTILINE)
    closing = "`nodeagent explain NAME` prints the runbook of a reason, or of another alert."
    return {
        name: f"# {name}\n\n{text.strip()}\n\n{closing}\n" for name, text in zip(parts[::2], parts[1::2], strict=True)
    }
