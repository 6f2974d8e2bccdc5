"""What `nodeagent gather` wrote. Its reports are the agents' own, made on live nodes, and are not judged again."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from nodeagent.archive.identity import as_text
from nodeagent.archive.limits import MIB, size_text
from nodeagent.archive.walk import File
from nodeagent.diagnosis.report import precedence, rank_findings, statuses
from nodeagent.fleet.conflicts import Conflict
from nodeagent.fleet.gathered import FORMAT, MANIFEST, NODES, REPORT, TIMELINE, Manifest, describe_versions
from nodeagent.fleet.remote_report import decode_harmless
from nodeagent.fleet.verdict import Verdict
from nodeagent.model.report import CheckResult, Observation, Report, moment
from nodeagent.model.text import counted, listed, printable, stamp
from nodeagent.render.incidents import Missed, describe_missed

MAX_FILE = 16 * MIB
_WANTED = re.compile(rf"(.*)/(?:{re.escape(MANIFEST)}|{NODES}/([^/]+)/{re.escape(REPORT)})", re.DOTALL)
PAST_SNAPSHOTS = rf"/{NODES}/[^/]+/incidents/[^/]+$"


class _Header(Struct):
    format: int


@dataclass
class Gather:
    root: str
    manifest: Manifest | None = None
    reports: dict[str, Report] = field(default_factory=dict)

    @property
    def time(self) -> datetime:
        times = (report.time for report in self.reports.values())
        return self.manifest.time if self.manifest else max(times, default=moment(0))

    def missed(self) -> Iterator[tuple[Verdict, Report]]:
        """Each node without a report. Its metrics may name a fault, but do not make it `ok`."""
        for each in self.manifest.nodes if self.manifest else ():
            if each.node not in self.reports:
                problem = each.problem or "its report is missing from the folder, or damaged"
                verdict = Verdict(node=each.node, status="unknown", problem=problem, detail=each.detail)
                said = problem + (f": {each.detail}" if each.detail else "")
                if each.verdict and each.verdict.status in ("warning", "critical"):
                    verdict = replace(each.verdict, node=each.node)
                    said += f". Its metrics say {verdict.status}: {verdict.reason}"
                check = CheckResult("gather", "unknown", printable(said))
                yield (
                    verdict,
                    Report(
                        node=each.node,
                        time=self.time,
                        status="unknown",
                        node_status="unknown",
                        findings=(),
                        checks=(check,),
                    ),
                )

    def notes(self, names: Sequence[str]) -> Iterator[str]:
        if self.manifest is None:
            yield printable(f"{self.root} has no usable {MANIFEST}, so nodes may be missing from it.")
            return
        wanted = set(names)
        nodes = [each for each in self.manifest.nodes if each.node in wanted]
        if nodes:
            yield f"The agents' own reports, gathered at {stamp(self.time)}."
        yield from describe_versions(nodes)
        yield from describe_missed(Missed(each.node, each.problem, each.detail) for each in nodes if each.problem)
        if troubled := [each for each in nodes if each.incidents]:
            count = counted(sum(each.incidents for each in troubled), "incident")
            yield printable(
                f"{TIMELINE} in the folder lists {count}, on {listed(each.node for each in troubled)}. "
                f"`nodeagent diagnose --from` opens each file in {NODES}/NODE/incidents."
            )


def read_if_gathered(file: File, gathers: dict[str, Gather], note: Callable[[str, str], None]) -> bool:
    if not (match := _WANTED.fullmatch(file.path)):
        return False
    root, node = match.groups()
    gather = gathers.setdefault(root, Gather(root))
    try:
        data = file.content.read(MAX_FILE + 1)
        if len(data) > MAX_FILE:
            raise ValueError(f"it has more than {size_text(MAX_FILE)}")
        data = as_text(data).encode()
        if node:
            report = decode_harmless(data, Report)
            if report.status in ("warning", "critical") and not report.findings:
                raise ValueError("it has a fault's status, and no finding")
            gather.reports[report.node] = replace(report, time=moment(report.time.timestamp()))
        elif decode_harmless(data, _Header).format > FORMAT:
            raise ValueError("it is from a newer nodeagent")
        else:
            gather.manifest = decode_harmless(data, Manifest)
    except (ValueError, RecursionError) as error:
        note(file.path, str(error))
    return True


def joined(own: Report, archived: Report | None, conflicts: Sequence[Conflict]) -> Report:
    """The agent's report, with the faults that only the whole cluster, or another archive, shows."""
    observations = [Observation(conflict.reason, "critical", conflict.summary) for conflict in conflicts]
    first = rank_findings(observations, own.time.timestamp(), None)
    known = {finding.reason for finding in (*first, *own.findings) if finding.severity != "info"}
    more = [f for f in (archived.findings if archived else ()) if f.severity != "info" and f.reason not in known]
    if not first and not more:
        return own
    kept = [finding for finding in own.findings if all(finding.reason != other.reason for other in (*first, *more))]
    findings = (*first, *sorted((*kept, *more), key=precedence))
    status, node_status = statuses(findings, blind=own.node_status == "unknown")
    return replace(own, status=status, node_status=node_status, findings=findings)
