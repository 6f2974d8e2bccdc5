"""The signs that must-gather-clean or `sos clean` has rewritten an archive. Either tool takes either kind."""

import re

OBFUSCATED = "the archive is obfuscated"

_STAND_IN = re.compile(
    r"x-(?:ipv[46]|mac)-\d{10}-x|xxx\.xxx\.xxx\.xxx|xx:xx:xx:xx:xx:xx|xxxx:xxxx:xxxx"
    # sos puts other valid addresses in place. Its MACs spell SOS, and are multicast, so no real link has one.
    r"|(?<![0-9a-f]:)53:4f:53(?::[0-9a-f]{2}){3}"
)
_WATERMARK = "/watermark.txt"
_REPACKED_BY_SOS = "-obfuscated.tar"


def has_stand_in(text: str) -> bool:
    """For text that should hold addresses, and that no user writes."""
    return _STAND_IN.search(text) is not None


class Marks:
    """The signs in paths. They also show replacements of a user's own choice, but are lost in repacking."""

    def __init__(self) -> None:
        self._folders: set[str] = set()

    def notice(self, path: str) -> None:
        if path.endswith(_WATERMARK):
            self._folders.add(path.removesuffix(_WATERMARK))

    def cover(self, root: str) -> bool:
        """must-gather-clean marks the folder that it was given: a must-gather's root, or the one above."""
        return _REPACKED_BY_SOS in root or not self._folders.isdisjoint((root, root.rpartition("/")[0]))
