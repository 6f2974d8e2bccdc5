"""Folders, tar files and zip files: whole, damaged, and past the limits."""

import bz2
import gzip
import io
import lzma
import os
import random
import subprocess
import tarfile
import tempfile
import zipfile

import pytest

from nodeagent.archive.limits import Limits, PastLimit
from nodeagent.archive.walk import Walk
from nodeagent.errors import InputError

FILES = {f"top/{index}/{'long' * 30}.log": random.Random(index).randbytes(3000).hex().encode() for index in range(8)}


def tar_of(files, form=tarfile.PAX_FORMAT):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=form) as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, tuple):
                member.type, member.linkname = content
                tar.addfile(member)
            else:
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def zip_of(files, method=zipfile.ZIP_DEFLATED):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


PACKINGS = {
    "tar": tar_of,
    "gnu": lambda files: tar_of(files, tarfile.GNU_FORMAT),
    "tar.gz": lambda files: gzip.compress(tar_of(files), mtime=0),
    "tar.xz": lambda files: lzma.compress(tar_of(files), preset=0),
    "zip": zip_of,
    "stored zip": lambda files: zip_of(files, zipfile.ZIP_STORED),
    "gz twice": lambda files: gzip.compress(gzip.compress(tar_of(files), mtime=0), mtime=0),
}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(data, **options):
    with open("a", "wb") as file:
        file.write(data)
    walk = Walk(**options)
    return {file.path.removeprefix("a/"): file.content.read() for file in walk.files(["a"])}, walk


@pytest.mark.parametrize("pack", PACKINGS.values(), ids=PACKINGS)
def test_each_packing_gives_the_files(pack):
    found, walk = read(pack(FILES))
    assert (found, walk.damage) == (FILES, [])


def test_nested_archives_leave_no_named_file(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    inner = zip_of({"log.bz2": bz2.compress(b"line"), "__MACOSX/._log.bz2": b"attributes"})
    (tmp_path / "a").write_bytes(zip_of({"case\\b.txz": lzma.compress(tar_of({"../../c.zip": inner}))}))
    seen = [(file.path, file.content.read(), os.listdir()) for file in Walk().files(["a"])]
    assert seen == [("a/case/b.txz/c.zip/log.bz2", b"line", ["a"])]


@pytest.mark.parametrize("pack", PACKINGS.values(), ids=PACKINGS)
def test_a_cut_archive_gives_its_start_and_names_itself(pack):
    whole = pack(FILES)
    for cut in (len(whole) // 2, len(whole) // 2 // 512 * 512):
        found, walk = read(whole[:cut])
        incomplete = {f"a/{name}" for name, content in found.items() if content != FILES[name]}
        assert len(found) - len(incomplete) >= 2
        assert all(FILES[name].startswith(content) for name, content in found.items())
        assert {damage.path for damage in walk.damage} == {"a"} | incomplete


@pytest.mark.parametrize("pack", PACKINGS.values(), ids=PACKINGS)
def test_no_damage_raises_or_loses_a_file_in_silence(pack):
    whole, chance = pack(FILES), random.Random(1)
    for _ in range(150):
        data = bytearray(whole)
        place = chance.choice([chance.randrange(len(data)), chance.randrange(600), -chance.randrange(1, 600)])
        data[place] ^= chance.randrange(1, 256)
        found, walk = read(data)
        assert walk.damage or len(found) == len(FILES) or list(found) == ["a"], place


def test_links_are_told_only_where_they_stay_inside():
    links = {}
    members = {
        "r/hostname": (tarfile.SYMTYPE, "commands/hostname"),
        "r/hard": (tarfile.LNKTYPE, "r/file"),
        "r/absolute": (tarfile.SYMTYPE, "/etc/hostname"),
        "r/out": (tarfile.SYMTYPE, "../../outside"),
    }
    assert read(tar_of(members), on_link=links.__setitem__)[0] == {}
    assert links == {"a/r/hostname": "a/r/commands/hostname", "a/r/hard": "a/r/file"}


def test_a_folder_follows_no_link_and_opens_no_pipe(tmp_path):
    (tmp_path / "outside").write_text("private")
    os.mkdir("d")
    (tmp_path / "d/file").write_text("text")
    os.symlink("../outside", "d/out")
    os.symlink(".", "d/loop")
    os.mkfifo("d/pipe")
    assert [file.path for file in Walk().files(["d/"])] == ["d/file"]


def test_a_very_deep_folder():
    deep = "d/" * 1500
    subprocess.run(["mkdir", "-p", deep], check=True)
    try:
        with open(f"{deep}file", "w"):
            assert [file.path for file in Walk().files(["d"])] == [f"{deep}file"]
    finally:
        subprocess.run(["rm", "-r", "d"], check=True)


def test_a_sparse_member_counts_at_its_full_size():
    with open("holes", "wb") as file:
        file.seek(2**20)
        file.write(b"end")
    packed = subprocess.run(["tar", "-cSf-", "holes"], check=True, capture_output=True).stdout
    found, walk = read(packed)
    assert found == {"holes": bytes(2**20) + b"end"}
    assert walk.unpacked_bytes == 2**20 + 3


def test_what_cannot_be_opened_is_named():
    found, walk = read(tar_of({"b.zst": b"\x28\xb5\x2f\xfd...", "c.zip": zip_of({"d": b"x"}, zipfile.ZIP_BZIP2)}))
    assert not found
    assert [(damage.path, "unpack it first" in damage.problem) for damage in walk.damage] == [
        ("a/b.zst", True),
        ("a/c.zip/d", True),
    ]
    with pytest.raises(InputError, match="absent: no such file"):
        list(Walk().files(["absent"]))


def test_a_header_that_claims_much_memory_is_damage():
    assert "too large" in read(tar_of({"n" * 2**21: b""}))[1].damage[0].problem


@pytest.mark.parametrize(
    ("data", "limits", "words"),
    [
        (gzip.compress(bytes(2**21)), Limits(unpacked_bytes=2**20), "more than 1 MiB unpacked"),
        (zip_of({"a": bytes(2**21)}), Limits(unpacked_bytes=2**20), "more than 1 MiB unpacked"),
        (zip_of({"a": bytes(2**21)})[:-30], Limits(unpacked_bytes=2**20), "more than 1 MiB unpacked"),
        (tar_of(FILES), Limits(members=7), "more than 7 files"),
        (gzip.compress(zip_of({"b": gzip.compress(b"")})), Limits(layers=2), "more than 2 layers"),
    ],
    ids=["gzip", "zip", "cut zip", "members", "layers"],
)
def test_limits(data, limits, words):
    read(data)
    with pytest.raises(PastLimit, match=words):
        read(data, limits=limits)
