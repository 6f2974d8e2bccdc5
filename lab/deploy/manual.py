"""The commands of docs/install.md, so that the tests run what people will paste."""

import re

from lab.errors import LabError
from lab.programs.wheels import CHECKOUT


def documented(start: str) -> str:
    """The one block of shell commands that begins so."""
    blocks: list[str] = re.findall(r"```sh\n(.*?)```", (CHECKOUT / "docs/install.md").read_text(), re.DOTALL)
    matching = [block for block in blocks if block.startswith(start)]
    if len(matching) != 1:
        raise LabError(f"docs/install.md has {len(matching)} blocks that begin with {start!r}.")
    return matching[0]
