"""From the paths of archives to the table of their nodes."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from nodeagent.archive.identity import matching_name
from nodeagent.archive.limits import Limits
from nodeagent.archive.walk import Walk
from nodeagent.errors import InputError
from nodeagent.fleet.conflicts import Conflict, find_conflicts
from nodeagent.fleet.inventory import Member, note_on_windows
from nodeagent.fleet.report import FleetReport, fleet_report
from nodeagent.inspection.contents import Contents, read_contents
from nodeagent.inspection.gathers import Gather, joined
from nodeagent.inspection.must_gather import MustGather
from nodeagent.inspection.nodes import ArchivedNode, nodes_in
from nodeagent.inspection.notes import notes_on
from nodeagent.inspection.verdicts import Judgement, WhyUnknown, judge
from nodeagent.inspection.without_addresses import NEED_NO_ADDRESS
from nodeagent.model.facts import Probe
from nodeagent.model.report import Report
from nodeagent.model.text import listed


@dataclass
class Survey:
    contents: Contents
    nodes: dict[str, ArchivedNode]
    judgements: dict[str, Judgement]
    conflicts: list[Conflict]

    def table(self) -> FleetReport:
        judged = [name for name, node in self.nodes.items() if not node.runs_windows]
        verdicts = (self.judgements[name].verdict for name in judged)
        notes = [*note_on_windows([*self.nodes.keys() - judged]), *self._notes(judged)]
        time = max(judgement.report.time for judgement in self.judgements.values())
        table = fleet_report(verdicts, self.conflicts, notes, time)
        return replace(table, status="unknown") if table.status == "ok" and self.contents.may_lack_nodes else table

    def of_node(self, given: str) -> tuple[Report, list[str]]:
        name = given if given in self.nodes else matching_name(given.strip().removeprefix("node/"), self.nodes)
        if name is None:
            raise InputError(f"no node is called {given}; the nodes are {listed(sorted(self.nodes), 8)}")
        return self.judgements[name].report, self._notes([name])

    def _notes(self, names: Sequence[str]) -> list[str]:
        archived = [self.nodes[name] for name in names if self.judgements[name].times]
        gathered = (note for gather in self.contents.gathers for note in gather.notes(names))
        return [*gathered, *notes_on(self.contents, archived)]


def survey(paths: Sequence[str], on_progress: Callable[[Walk], None], limits: Limits | None = None) -> Survey:
    contents = read_contents(paths, limits or Limits(), on_progress)
    nodes = {node.name: node for node in nodes_in(contents)}
    conflicts: list[Conflict] = []
    unreachable: dict[str, WhyUnknown] = {}
    for must_gather in contents.must_gathers:
        own = {name for name in must_gather.node_names if nodes[name].must_gather is must_gather}
        if own and not must_gather.other_network:
            members = [Member(name, None, node) for name, node in must_gather.nodes.items()]
            found = (each for each in find_conflicts(members) if own.issuperset(each.nodes))
            conflicts += (each for each in found if each.reason in NEED_NO_ADDRESS or not must_gather.is_obfuscated)
            unreachable |= {name: why_unknown for name, why_unknown in _unreachable(must_gather) if name in own}
    by_node = defaultdict(list)
    for conflict in conflicts:
        for name in conflict.nodes:
            by_node[name].append(conflict)
    judgements = {name: judge(node, by_node[name], unreachable.get(name)) for name, node in nodes.items()}
    result = Survey(contents, nodes, judgements, conflicts)
    _add_gathered(result, contents.gathers)
    if not nodes:
        raise InputError(_nothing_found(paths, contents))
    return result


def _add_gathered(found: Survey, gathers: Sequence[Gather]) -> None:
    """An agent sees more than an archive does, so its latest report leads. Where it gave none, the archive stands."""
    archived = dict(found.judgements)
    for gather in gathers:
        for verdict, report in gather.missed():
            known = archived.get(report.node)
            if known is None or (known.report.status in ("ok", "unknown") and verdict.status != "unknown"):
                found.judgements[report.node] = Judgement(report, None, [], by_metrics=verdict)
        conflicts = gather.manifest.conflicts if gather.manifest else ()
        found.conflicts += (conflict for conflict in conflicts if conflict not in found.conflicts)
        for name, own in gather.reports.items():
            known = archived.get(name)
            report = joined(own, known.report if known else None, [each for each in conflicts if name in each.nodes])
            why_unknown = WhyUnknown("the agent cannot tell") if report.status == "unknown" else None
            found.judgements[name] = Judgement(report, why_unknown, [])
    found.nodes |= {name: ArchivedNode(name) for name in found.judgements.keys() - found.nodes.keys()}


def _unreachable(must_gather: MustGather) -> Iterator[tuple[str, WhyUnknown]]:
    """OpenShift's checks show that pods cannot talk, but not why. Where all fail, their source is the suspect."""
    across: dict[str, dict[str, Probe]] = defaultdict(dict)
    for source, connection in must_gather.connections():
        if connection.target_node in must_gather.nodes:
            across[source][connection.target_node] = connection.probe
    for source, probes in across.items():
        failed = {target: probe for target, probe in probes.items() if not probe.ok}
        others = probes.keys() - {source}
        if others and others <= failed.keys():
            yield (
                source,
                WhyUnknown("its pods reach no other node's", f"OpenShift's checks to {listed(sorted(others))} fail"),
            )
            if len(others) > 1:
                continue
        for target, probe in failed.items():
            detail = f"OpenShift's check from a pod on {source} to {probe.target} fails: {probe.detail}"
            yield target, WhyUnknown("its pods were unreachable", detail)


def _nothing_found(paths: Sequence[str], contents: Contents) -> str:
    if contents.damage:
        return f"found no node, and could not read {contents.damage[0].path}: {contents.damage[0].problem}"
    if contents.gathers:
        return f"`gather` found no node for {contents.gathers[0].root}"
    if contents.must_gathers:
        return f"{contents.must_gathers[0].root} has neither Nodes nor pods; give the whole must-gather"
    return f"found no must-gather or sosreport in {listed(paths)}; `nodeagent logs` reads single logs"
