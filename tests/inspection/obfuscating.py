"""Rewrites a folder's addresses as must-gather-clean does in its two modes, and as `sos clean` does."""

import gzip
import re

# Each has the form of an IPv4 address and of a MAC.
STYLES = {
    "consistent": ("x-ipv4-{:010}-x", "x-mac-{:010}-x"),
    "static": ("xxx.xxx.xxx.xxx", "xx:xx:xx:xx:xx:xx"),
    "sos": ("100.0.{}.0", "53:4f:53:00:00:{:02x}"),
}
_PATTERNS = (rb"\b(?!127\.|0\.)(?:\d{1,3}\.){3}\d{1,3}\b", rb"\b(?:[0-9a-f]{2}:){5}[0-9a-f]{2}\b")


def obfuscate(folder, style):
    """Like must-gather-clean, it takes a packed tar file for text, and so breaks it."""
    for pattern, form in zip(_PATTERNS, STYLES[style], strict=True):
        _replace_everywhere(folder, pattern, form)


def _replace_everywhere(folder, pattern, form):
    numbers = {}

    def stand_in(match):
        return form.format(numbers.setdefault(match[0], len(numbers) % 255 + 1)).encode()

    for file in sorted(folder.rglob("*")):
        if file.is_file() and not file.is_symlink():
            with (gzip.open if file.suffix == ".gz" else open)(file, "rb") as content:
                text = re.sub(pattern, stand_in, content.read())
            file.write_bytes(gzip.compress(text, 1) if file.suffix == ".gz" else text)
