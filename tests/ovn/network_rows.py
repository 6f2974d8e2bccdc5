"""A made-up northbound database of node n7, with EgressIPs and networks. Each change is a function of it."""

from collections import defaultdict
from copy import deepcopy

from nodeagent.model import facts as f
from nodeagent.ovn.audits.saved import Saved, audit_saved
from nodeagent.ovn.tables import NORTHBOUND, SOUTHBOUND
from tests import made_up

_HOLDERS = {
    "policies": ("Logical_Router", "Logical_Router_Policy"),
    "nat": ("Logical_Router", "NAT"),
    "static_routes": ("Logical_Router", "Logical_Router_Static_Route"),
    "ports": ("Logical_Switch", "Logical_Switch_Port"),
}


def ids(**keys):
    return {f"k8s.ovn.org/{key.replace('_', '-')}": value for key, value in keys.items()}


def _notation(value):
    if isinstance(value, dict):
        return ["map", [list(pair) for pair in value.items()]]
    return ["set", value] if isinstance(value, list) else value


class Database:
    """A row's UUID is a word that the tests know it by."""

    def __init__(self):
        self.tables = defaultdict(dict)
        self.networks = []

    def put(self, table, uuid, **columns):
        self.tables[table][uuid] = columns

    def hold(self, holder, column, uuid, **columns):
        holders, table = _HOLDERS[column]
        self.put(table, uuid, **columns)
        self.tables[holders].setdefault(holder, {"name": holder}).setdefault(column, []).append(uuid)

    def port(self, switch, name, *addresses, **columns):
        self.hold(switch, "ports", name, name=name, addresses=[" ".join(("0a:58:00:00:00:01", *addresses))], **columns)

    def router_port(self, name, *networks):
        self.put("Logical_Router_Port", name, name=name, networks=list(networks))

    def network(self, name, topology, role, routers=(), switches=()):
        self.networks.append(f.OvnNetwork(name, topology, role))
        for table, names in (("Logical_Router", routers), ("Logical_Switch", switches)):
            for each in names:
                self.put(table, each, name=each, external_ids=ids(network=name, topology=topology, role=role))

    def audit(self, audits, *changes, start=(), recent=()):
        """`changes` are of the rows, or steps of tests/made_up.py. `recent` names rows and tables that just changed."""
        database, steps = deepcopy(self), list(start)
        for change in changes:
            steps.append(change) if change.__code__.co_varnames[0] == "snapshot" else change(database)
        facts = made_up.made(made_up.facts(networks=tuple(database.networks)), *steps).facts
        tables = defaultdict(dict)
        for table, rows in database.tables.items():
            tables[table] = {uuid: {k: _notation(v) for k, v in row.items()} for uuid, row in rows.items()}
        saved = Saved(tables, dict.fromkeys(recent, 1.0))
        return audit_saved(audits, "n7", facts, {NORTHBOUND: saved, SOUTHBOUND: saved}, bool)


def without(*uuids):
    def change(database):
        for uuid in uuids:
            (rows,) = (rows for rows in database.tables.values() if uuid in rows)
            del rows[uuid]

    return change


def changed(uuid, **columns):
    return lambda database: next(rows for rows in database.tables.values() if uuid in rows)[uuid].update(columns)


def told(audited):
    return [f"{each.subject} {each.problem}" for found in audited.values() for each in found.differences]
