"""A must-gather with several copies of each node, and as many of every other file."""

import hashlib
import io
import os
import re
import tarfile
from pathlib import Path

_DATABASES = "network_logs/ovnk_database_store.tar.gz"
_NODES = "cluster-scoped-resources/core/nodes"
_LIST = re.compile(rb"(.*?^items:\n)(.*)(^kind: \w+\n.*)", re.DOTALL | re.MULTILINE)
_RECORD = re.compile(rb"^OVSDB JSON \d+ \w+\n(.*\n)", re.MULTILINE)


class _Renaming:
    """Gives one copy's nodes their own names, pods, chassis and part of OpenShift's default pod network."""

    def __init__(self, nodes: list[str], number: int) -> None:
        self._number = number
        self.suffix = f"-c{number}".encode()
        self._names = re.compile("|".join([*map(re.escape, nodes), r"ovnkube-node-[b-z2-9]{5}(?![a-z0-9])"]).encode())

    def __call__(self, text: bytes) -> bytes:
        text = self._names.sub(rb"\g<0>" + self.suffix, text)
        text = re.sub(rb"node-chassis-id: [\w-]+", rb"\g<0>" + self.suffix, text)
        return re.sub(rb"10\.(128|129|130|131)\.", lambda ip: b"10.%d." % (int(ip[1]) + 4 * self._number), text)

    def items(self, text: bytes) -> bytes:
        return re.sub(rb"(?m)^    name: (?!\S*-c\d+$)\S+$", rb"\g<0>" + self.suffix, self(text))

    def database(self, text: bytes) -> bytes:
        records = (self(record) for record in _RECORD.findall(text))
        return b"".join(b"OVSDB JSON %d %s\n%s" % (len(r), hashlib.sha1(r).hexdigest().encode(), r) for r in records)


def enlarge(root: Path, target: Path, times: int) -> None:
    nodes = sorted((file.stem for file in (root / _NODES).iterdir()), key=len, reverse=True)
    copies = [_Renaming(nodes, number) for number in range(1, times)]
    for file in (file for file in root.rglob("*") if file.is_file()):
        name, text = file.relative_to(root).as_posix(), file.read_bytes()
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        if name == _DATABASES:
            _enlarge_databases(file, target / name, copies)
        elif re.search(r"/core/(pods|events)\.yaml$", name) and (parts := _LIST.fullmatch(text)):
            items = b"".join(copy.items(parts[2]) for copy in copies)
            (target / name).write_bytes(parts[1] + parts[2] + items + parts[3])
        elif name.startswith("host_service_logs/"):
            (target / name).write_bytes(text + b"".join(copy(text) for copy in copies))
        else:
            (target / name).write_bytes(text)
            for copy in copies:
                _copy_file(target, name, text, copy)


def _copy_file(target: Path, name: str, text: bytes, copy: _Renaming) -> None:
    if name.startswith((_NODES, "namespaces/openshift-ovn-kubernetes/pods/ovnkube-node-")):
        renamed = target / copy(name.encode()).decode()
        renamed.parent.mkdir(parents=True, exist_ok=True)
        renamed.write_bytes(copy(text))
    else:
        os.link(target / name, target / f"{name}{copy.suffix.decode()}")


def _enlarge_databases(source: Path, target: Path, copies: list[_Renaming]) -> None:
    with tarfile.open(source) as small, tarfile.open(target, "w:gz", compresslevel=6) as large:
        for member in small:
            if content := small.extractfile(member):
                text = content.read()
                renamed = ((copy(member.name.encode()).decode(), copy.database(text)) for copy in copies)
                for name, data in ((member.name, text), *renamed):
                    entry = tarfile.TarInfo(name)
                    entry.size = len(data)
                    large.addfile(entry, io.BytesIO(data))
