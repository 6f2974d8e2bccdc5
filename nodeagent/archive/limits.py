"""How much is read before an archive is refused."""

from dataclasses import dataclass

from nodeagent.errors import InputError

MIB = 2**20
GIB = 2**30


@dataclass(frozen=True)
class Limits:
    unpacked_bytes: int = 32 * GIB
    members: int = 1_000_000
    layers: int = 12  # a .tar.gz is two


class PastLimit(InputError):
    def __init__(self, path: str, excess: str) -> None:
        shown = path if len(path) < 200 else f"{path[:80]}...{path[-100:]}"
        super().__init__(f"{shown}: stopped at the limit, with {excess}")


def size_text(size: int) -> str:
    for unit, name in ((GIB, "GiB"), (MIB, "MiB")):
        if size >= unit:
            return f"{size / unit:.4g} {name}"
    return f"{size} bytes"
