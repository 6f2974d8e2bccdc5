"""YAML, OVSDB files and the output of commands, each against the program that defines it."""

import contextlib
import io
import json
import random
import subprocess

import pytest
import yaml

from lab import programs
from nodeagent.archive.layouts import collection_times, locate
from nodeagent.archive.limits import PastLimit
from nodeagent.archive.objects import objects_in
from nodeagent.inspection import command_output
from nodeagent.inspection.ovsdb_file import atoms, read_database

SCHEMA = {
    "name": "Test",
    "tables": {
        "T": {
            "columns": {
                "one": {"type": "string"},
                "optional": {"type": {"key": "string", "min": 0, "max": 1}},
                "set": {"type": {"key": "integer", "min": 0, "max": "unlimited"}},
                "map": {"type": {"key": "string", "value": "string", "min": 0, "max": "unlimited"}},
            }
        }
    },
}
COLUMNS = {"T": tuple(SCHEMA["tables"]["T"]["columns"])}
PROCESSES = """\
F S   UID     PID    PPID    PGID     SID CLS PRI ADDR    SZ WCHAN     STARTED TT           TIME CMD
1 S     0       2       0       0       0  TS  19    -     0 kthreadd  Wed Feb  9 22:38:08 2022 ?   00:00:00 [kthreadd]
5 T   800     819       1     819     819  TS  29    - 58948 do_signal Wed Feb  9 22:38:13 2022 ? 1-02:00:53 ovs-vswitchd -v
4 S     0     900     880     900     900  TS  19    -  6025 do_poll   Wed Feb  9 22:40:16 2022 ?   00:00:00 ovsdb-server ovnsb_db.db
0 S     0     950     940     950     950  TS  19    -  1025 do_poll   Wed Feb  9 22:41:16 2022 ?   00:00:00 tail -F ovn-controller
"""  # noqa: E501


def parsed(text):
    return list(objects_in("file", io.BytesIO(text.encode() if isinstance(text, str) else text)))


def any_value(chance, depth=0):
    if depth < 4 and chance.random() < 0.5:
        values = [any_value(chance, depth + 1) for _ in range(chance.randrange(4))]
        return values if chance.random() < 0.5 else {f"key{number}": value for number, value in enumerate(values)}
    return chance.choice([None, True, False, -3, "7", "true", "", "null", "é\n- a: b\n", "2024-10-24T13:07:36Z"])


def test_yaml_reads_back_what_was_written():
    chance = random.Random(0)
    for _ in range(100):
        shared = {"value": any_value(chance)}
        items = [shared, {"again": shared, "other": any_value(chance)}]
        text = yaml.safe_dump({"items": items, "kind": "List"}, default_flow_style=chance.random() < 0.3)
        assert parsed(text) == parsed(text.replace("\n", "\r\n").encode("utf-16")) == items


def test_items_without_a_mark_are_skipped_and_none_with_one():
    chance = random.Random(1)
    sizes = [*chance.choices([10, 3000], k=600), 400_000, 10]
    items = [{"a": "x" * size, "b": [chance.choice(["Failed", "Pulled"])], "c": "1\n- 2"} for size in sizes]
    text = yaml.safe_dump({"items": items, "kind": "List"}).encode()
    found = list(objects_in("file", io.BytesIO(text), ["Failed"]))
    failed = [item for item in items if item["b"] == ["Failed"]]
    assert [item for item in found if item["b"] == ["Failed"]] == failed
    assert len(found) <= len(failed) + 2


@pytest.mark.parametrize("ending", ["- half: of it\n", "- [\n"])
def test_a_cut_list_gives_its_first_items(ending):
    objects = objects_in("file", io.BytesIO(f"items:\n- a: 1\n{ending}".encode()))
    assert next(objects) == {"a": 1}
    with pytest.raises(ValueError, match=r"cut short|not YAML"):
        next(objects)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: "a: " + "[" * 101 + "]" * 101, "100 levels"),
        (lambda: "a: " + "[" * 100_000, "100 levels"),
        (lambda: "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "in full"),
        (lambda: "a: &a x\nb:\n" + "- *a\n" * 10_001, "10000 YAML aliases"),
        (lambda: "a: " + "x" * 2**24 + "\n", "more than 16 MiB"),
    ],
    ids=["depth", "great depth", "expansion", "aliases", "size"],
)
def test_yamls_limits(make, words):
    with pytest.raises(PastLimit, match=words):
        parsed(make())


def ovsdb(program, *arguments):
    command = [f"ovsdb-{program}", *map(str, arguments)]
    return subprocess.run(command, env={"PATH": programs.search_path()}, check=True, capture_output=True).stdout


def plain(row):
    pairs = row.get("map", ["map", []])[1]
    sets = (sorted(atoms(row.get(name, ["set", []]))) for name in ("optional", "set"))
    return row.get("one", ""), *sets, dict(pairs)


def any_row(chance):
    row = {
        "one": chance.choice("ab"),
        "optional": ["set", chance.sample("ab", chance.randrange(2))],
        "set": ["set", chance.sample(range(4), chance.randrange(4))],
        "map": ["map", [[key, chance.choice("xy")] for key in chance.sample("abc", chance.randrange(3))]],
    }
    return {name: row[name] for name in chance.sample(sorted(row), 3)}


def test_a_database_file_gives_what_ovsdb_tool_gives(tmp_path):
    chance, file = random.Random(3), tmp_path / "db"
    (tmp_path / "schema").write_text(json.dumps(SCHEMA))
    ovsdb("tool", "create", file, tmp_path / "schema")
    for operation in ["insert"] * 3 + chance.choices(["insert", "update", "delete"], [2, 6, 1], k=40):
        row = {} if operation == "delete" else {"row": any_row(chance)}
        where = {} if operation == "insert" else {"where": [["one", "==", chance.choice("ab")]]}
        ovsdb("tool", "transact", file, json.dumps(["Test", {"op": operation, "table": "T", **row, **where}]))
        (answer,) = json.loads(ovsdb("tool", "query", file, '["Test",{"op":"select","table":"T","where":[]}]'))
        rows = read_database(io.BytesIO(file.read_bytes()), "Test", COLUMNS).tables["T"]
        expected = {row["_uuid"][1]: plain(row) for row in answer["rows"]}
        assert {uuid: plain(row) for uuid, row in rows.items()} == expected
    whole = file.read_bytes()
    assert b"_is_diff" in whole
    assert read_database(io.BytesIO(whole[:-5] + b"edit\n"), "Test", COLUMNS).problem
    with pytest.raises(ValueError, match="not a database of Other"):
        read_database(io.BytesIO(whole), "Other", COLUMNS)


def test_a_row_is_dated_by_its_own_change_and_not_by_a_compaction(tmp_path):
    def after(*operations):
        for operation in operations:
            ovsdb("tool", "transact", file, json.dumps(["Test", {"table": "Port_Binding", **operation}]))
        return read_database(io.BytesIO(file.read_bytes()), "Test", {"Port_Binding": ["logical_port"]})

    file, tables = tmp_path / "db", {"Port_Binding": {"columns": {"logical_port": {"type": "string"}}}}
    (tmp_path / "schema").write_text(json.dumps({"name": "Test", "tables": tables}))
    ovsdb("tool", "create", file, tmp_path / "schema")
    *earlier, last = ({"op": "insert", "row": {"logical_port": f"shop_{name}"}} for name in ("cart", "web", "db"))
    after(*earlier)
    ovsdb("tool", "compact", file)
    database = after(last)
    assert sorted(database.changed_at.values()) == [0, 0, database.written_at]
    database = after({"op": "delete", "where": [["logical_port", "==", "shop_web"]]})
    assert database.deleted_at == dict.fromkeys(("Port_Binding", "shop/web"), database.written_at)


def test_a_clustered_database_with_entries_after_its_snapshot(tmp_path):
    file, control = tmp_path / "db", tmp_path / "socket"
    (tmp_path / "schema").write_text(json.dumps(SCHEMA))
    ovsdb("tool", "create-cluster", file, tmp_path / "schema", f"unix:{tmp_path}/raft")
    changes = [{"op": "insert", "row": {"set": ["set", [1, 2]]}}, {"op": "update", "where": [], "row": {"set": 2}}]
    command = ["ovsdb-server", file, f"--remote=punix:{control}", "--unixctl=none"]
    with subprocess.Popen(command, env={"PATH": programs.search_path()}) as server:
        try:
            ovsdb("client", "--timeout=60", "wait", f"unix:{control}", "Test", "connected")
            for change in changes:
                ovsdb("client", "transact", f"unix:{control}", json.dumps(["Test", {"table": "T", **change}]))
        finally:
            server.terminate()
    database = read_database(io.BytesIO(file.read_bytes()), "Test", COLUMNS)
    assert ([atoms(row["set"]) for row in database.rows("T")], database.problem) == ([[2]], None)


def test_only_the_nodes_own_daemons_are_among_its_processes():
    (found,) = command_output.processes_in(PROCESSES)
    assert (found.name, found.pid, found.stopped, found.started.second) == ("ovs-vswitchd", 819, True, 13)


def test_routes_as_the_agent_keeps_them():
    text = (
        "default via 10.0.0.1 dev br-ex proto dhcp src 10.0.0.3 metric 48 \n"
        "169.254.0.3 via 10.128.0.1 dev ovn-k8s-mp0 \n"
        "172.30.0.0/16 via 169.254.0.4 dev br-ex src 169.254.0.2 mtu lock 1400 \n"
        "10.9.0.0/24 via 10.0.0.9 dev br-ex proto bgp \n"
        "10.8.0.0/24 dev br-ex table 1007 \n"
        "10.6.0.0/24 dev br-ex table 20 \n"
        "blackhole 10.7.0.0/24 \n"
        "local 10.0.0.3 dev br-ex table local proto kernel scope host src 10.0.0.3 \n"
        "default via fe80::1 dev br-ex proto ra metric 48 pref medium\n"
    )
    assert [(route.destination, route.mtu) for route in command_output.routes_in(text, 4)] == [
        ("0.0.0.0/0", None),
        ("169.254.0.3/32", None),
        ("172.30.0.0/16", 1400),
        ("10.8.0.0/24", None),
    ]


def test_any_text_is_parsed_or_refused():
    chance = random.Random(4)
    link = "1: lo: <UP> mtu 9 x\n    inet 10.0.0.1/8 \n"
    words = [*PROCESSES.split(" "), link, "\n", "_uuid : ", "a : {", '"', "\\", "=", "dev", "via", "mtu", "10.0.0.0/8"]
    parsers = [getattr(command_output, f"{name}_in") for name in ("links", "sysctls", "processes", "rows", "bridges")]
    for _ in range(300):
        text = " ".join(chance.choices(words, k=40))
        for parse in (*parsers, lambda text: command_output.routes_in(text, 4), collection_times, parsed):
            with contextlib.suppress(ValueError):
                assert parse(text) is not None


@pytest.mark.parametrize(
    ("path", "kind", "root"),
    [
        ("/var/lib/cases/x/namespaces/default/core/pods.yaml", "must-gather", "/var/lib/cases/x"),
        ("sos_reports/a.tar.xz/x/var/log/openvswitch/ovs-vswitchd.log", "sosreport", "sos_reports/a.tar.xz/x"),
        ("./network_logs/x/sos_commands/host/hostname", "sosreport", "./network_logs/x"),
    ],
)
def test_the_folders_above_a_root_may_have_any_name(path, kind, root):
    assert locate(path)[:2] == (kind, root)
