"""A snapshot as one versioned file."""

import gzip
import io
import json
import re
import zlib
from typing import IO

import msgspec

from nodeagent import __version__
from nodeagent.errors import InputError
from nodeagent.model.report import Report
from nodeagent.model.snapshot import Assessment, Snapshot

KIND = "nodeagent-snapshot"
FORMAT = 1
MAX_BYTES = 16 << 20

# As it was written; or as a tool has laid it out anew, with its keys in any order.
_OPENINGS = (re.compile(rf'\{{\s*"kind"\s*:\s*"{KIND}"'), re.compile(r"^[ \t]*\{", re.MULTILINE))


class _Header(msgspec.Struct):
    kind: str
    format: int


class _File(_Header):
    written_by: str
    snapshot: Snapshot


class _FileWithReport(_File):
    report: Report


def encode_assessment(assessment: Assessment) -> bytes:
    """A snapshot that also has what the agent made of it."""
    return msgspec.json.encode(_FileWithReport(KIND, FORMAT, __version__, assessment.snapshot, assessment.report))


def encode_snapshot(snapshot: Snapshot) -> bytes:
    return msgspec.json.encode(_File(KIND, FORMAT, __version__, snapshot)) + b"\n"


def unpacked(file: IO[bytes], name: str) -> bytes:
    """An incident's snapshot is packed with gzip."""
    data = file.read(MAX_BYTES + 1)
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{name} is truncated or damaged: {error}") from error
    if len(data) > MAX_BYTES:
        raise InputError(f"{name} is over {MAX_BYTES >> 20} MiB, the limit for a snapshot")
    return data


def read_snapshot(file: IO[bytes], name: str) -> Snapshot:
    data = unpacked(file, name)
    foreign = InputError(f"{name} is not a nodeagent snapshot; `diagnose --save` and /snapshot write one")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(
            f"{name} is not UTF-8 text; if it is packed or was saved as UTF-16, convert it back"
        ) from error
    try:
        text = _without_banners(text, name)
        header = msgspec.json.decode(text, type=_Header)
        if header.kind != KIND:
            raise foreign
        if header.format > FORMAT:
            raise InputError(
                f"{name} has format {header.format}, from a newer nodeagent; this one reads up to {FORMAT}"
            )
        return msgspec.json.decode(text, type=_File).snapshot
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        if KIND not in text:
            raise foreign from error
        raise InputError(f"{name} is truncated or damaged: {error}") from error


def _without_banners(text: str, name: str) -> str:
    """`oc debug` and `ssh` print lines of their own before and after a command's output."""
    start = next((found.start() for opening in _OPENINGS if (found := opening.search(text))), 0)
    _, end = json.JSONDecoder().raw_decode(text, max(text.find("{", start), 0))
    if _OPENINGS[0].search(text, end):
        raise InputError(f"{name} holds more than one snapshot; save each in a file of its own")
    return text[start:end]
