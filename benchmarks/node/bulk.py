"""Transactions of thousands of rows. ovn-nbctl and ovn-sbctl would go through the whole database for each command."""

import json
import socket
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from lab.errors import LabError
from lab.node import Node

Operation = dict[str, Any]
_DATABASES = {"nb": "OVN_Northbound", "sb": "OVN_Southbound"}


def transact(node: Node, side: Literal["nb", "sb"], operations: Iterable[Operation]) -> list[Any]:
    """The result of each operation (RFC 7047, section 5.2)."""
    request = {"id": 0, "method": "transact", "params": [_DATABASES[side], *operations]}
    with socket.socket(socket.AF_UNIX) as connection:
        node.call(lambda: connection.connect(node.ovn.databases.remote(side).removeprefix("unix:")))
        connection.settimeout(120)
        connection.sendall(json.dumps(request).encode())
        answer = b""
        while not answer or answer.count(b"{") > answer.count(b"}"):  # no name here has a brace
            if not (chunk := connection.recv(1 << 20)):
                raise LabError(f"{_DATABASES[side]} hung up.")
            answer += chunk
    results: list[Any] = json.loads(answer)["result"]
    if error := next((each for each in results if each and "error" in each), None):
        raise LabError(f"{_DATABASES[side]} refused a transaction: {error}")
    return results


def insert(table: str, label: str, /, **columns: object) -> Operation:
    """Other operations of the transaction know the row by its `label`."""
    row = {name: ["map", [*value.items()]] if isinstance(value, Mapping) else value for name, value in columns.items()}
    return {"op": "insert", "table": table, "uuid-name": label, "row": row}


def hold(table: str, name: str, column: str, inserts: Sequence[Operation]) -> list[Operation]:
    """The inserts, and what adds their rows to a column of the row with that name."""
    added = ["set", [["named-uuid", each["uuid-name"]] for each in inserts]]
    where = [["name", "==", name]]
    return [*inserts, {"op": "mutate", "table": table, "where": where, "mutations": [[column, "insert", added]]}]


def uuids_by(node: Node, table: str, column: str) -> dict[str, object]:
    """Of a southbound table."""
    [found] = transact(node, "sb", [{"op": "select", "table": table, "where": [], "columns": ["_uuid", column]}])
    return {row[column]: row["_uuid"] for row in found["rows"]}
