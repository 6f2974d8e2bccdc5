"""`nodeagent diagnose` on a node: one assessment, by the daemon's own sources."""

import asyncio
from collections.abc import Collection

from msgspec.structs import replace

from nodeagent.agent.observer import Observer
from nodeagent.agent.state import StateFile
from nodeagent.model.facts.audits import Audited, Difference
from nodeagent.model.reasons import Reason
from nodeagent.model.snapshot import Assessment
from nodeagent.ovn.audits import AUDITS
from nodeagent.settings import Settings
from nodeagent.sources.probes import readiness

# ovnkube takes seconds to build or remove a network, and the kubelet to say that a pod has ended.
READ_AGAIN_AFTER = 5.0
MOST_READINGS = 3
SNAT_AGAIN_AFTER = 1.0

Audits = dict[str, Audited]


async def look_once(settings: Settings) -> Assessment:
    observer = Observer(settings, StateFile(settings).load())
    async with observer.running():
        await observer.settle(observer.patience)
        paths = observer.board.api_paths.value
        # An API that answers is worth waiting for: /readyz is slow just when it has something to say.
        if paths and any(probe.ok for probe in paths.all):
            await observer.settle(readiness.PATIENCE)
        await _confirm_audits(observer)
        return await _with_snat_confirmed(observer)


async def _with_snat_confirmed(observer: Observer) -> Assessment:
    """While an EgressIP moves, its pods have no row for a moment."""
    memory, assessment = observer.memory, observer.assess()
    if all(finding.reason != Reason.PodSNATMissing for finding in assessment.report.findings):
        return assessment
    observer.memory = memory
    await asyncio.sleep(SNAT_AGAIN_AFTER)
    await observer.read_again({"translations"})
    return observer.assess()


async def _confirm_audits(observer: Observer) -> None:
    """It has no minute to wait, so it reads both sides of each difference again, until two readings agree."""
    slot = observer.board.audits
    earlier: Audits = {}
    for _ in range(MOST_READINGS - 1):
        if not _differences(slot.value or {}) or _differences(slot.value or {}) == _differences(earlier):
            break
        earlier = slot.value or {}
        await asyncio.sleep(READ_AGAIN_AFTER)
        await observer.read_again({name for audit in AUDITS for name in audit.facts})
        await observer.read_again({"audits"})
    if slot.value and slot.fact().problem is None:
        slot.set(
            {name: confirmed(each, earlier.get(name, Audited())) for name, each in slot.value.items()}, valid_for=None
        )


def _differences(audits: Audits) -> set[object]:
    return {each.identity for audited in audits.values() for each in audited.differences}


def confirmed(now: Audited, earlier: Audited) -> Audited:
    """While differences are still going away, ovnkube is at work, and the rest may be next."""
    before, present = ({each.identity for each in reading.differences} for reading in (earlier, now))
    if not (before <= present and earlier.more <= now.more):
        untried = {each.network: "its records kept changing" for each in now.differences}
        return replace(_without(now, now.differences), untried=now.untried | untried)
    return _without(now, [each for each in now.differences if each.identity not in before])


def _without(audited: Audited, too_new: Collection[Difference]) -> Audited:
    lasting = tuple(each for each in audited.differences if each not in too_new)
    waiting = tuple(sorted({*audited.waiting, *(each.reason for each in too_new)}))
    return replace(audited, differences=lasting, more=audited.more if lasting else 0, waiting=waiting)
