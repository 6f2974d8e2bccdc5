"""Reports as JSON."""

import msgspec


def render_json(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=2) + b"\n"
