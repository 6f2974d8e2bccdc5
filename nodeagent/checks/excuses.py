"""Probes that failed, and yet prove no fault of the way. Checks see them so; snapshots and metrics keep the failure."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from nodeagent.checks.outcomes import current
from nodeagent.checks.subjects import about_probes
from nodeagent.model import topology
from nodeagent.model.facts import ApiPaths, Canary, Fact, Facts, Probe, Tunnels

T = TypeVar("T")


def with_excuses(facts: Facts) -> Facts:
    facts = replace(facts, local_pod=_unless_gone(facts.local_pod))
    return replace(
        facts,
        routers=_changed(facts.routers, partial(_routers, tcp_through_management_port(facts))),
        api_paths=_changed(facts.api_paths, _api_paths),
        canary=_unless_frozen(_changed(facts.canary, _canary)),
        tunnels=_changed(facts.tunnels, _tunnels),
    )


def _changed(fact: Fact[T], change: Callable[[T], T]) -> Fact[T]:
    return fact if fact.value is None else replace(fact, value=change(fact.value))


def tcp_through_management_port(facts: Facts) -> tuple[Probe, ...]:
    canary = current(facts.canary)
    return (*(current(facts.local_pod) or ()), *(canary.reach if canary else ()))


def _routers(connections: tuple[Probe, ...], pings: tuple[Probe, ...]) -> tuple[Probe, ...]:
    """A host that filters pings, and lets TCP through the same port, does no harm."""
    passing = about_probes(probe for probe in connections if probe.ok).families
    return tuple(
        replace(ping, failed_phase=None) if ping.filtered and about_probes([ping]).families <= passing else ping
        for ping in pings
    )


def _vip(probe: Probe) -> Probe:
    """While only some servers take a connection and then fail, a VIP that does the same has led to one of them."""
    if probe.stalled and probe.stalled_servers:
        return replace(probe, failed_phase=None, detail="connected, to a server that did not answer", rejected=False)
    return probe


def _api_paths(paths: ApiPaths) -> ApiPaths:
    return topology.without_wrong_guesses(replace(paths, vips=tuple(map(_vip, paths.vips))))


def _canary(canary: Canary) -> Canary:
    return replace(canary, vip=canary.vip and _vip(canary.vip))


def _unless_frozen(fact: Fact[Canary]) -> Fact[Canary]:
    """The kernel takes connections for a frozen process until its queue is full. Then they time out."""
    canary = fact.value
    if fact.problem or not (canary and canary.was_silent) or any(probe.ok for probe in canary.reach):
        return fact
    problem = f"the canary {canary.pod.key} stopped answering, and now takes no connection"
    return Fact(problem=problem, hint="delete that pod")


def _unless_gone(fact: Fact[tuple[Probe, ...]]) -> Fact[tuple[Probe, ...]]:
    if any(probe.may_be_gone for probe in current(fact) or ()):
        return Fact(problem="the pod as last seen does not answer, but it may have gone since")
    return fact


def _tunnels(tunnels: Tunnels) -> Tunnels:
    """A tunnel that carries a full-size ping, or TCP, is not dead. Its small pings were filtered, or lost by chance."""
    peers = (replace(p, small=replace(p.small, failed_phase=None)) if p.answers else p for p in tunnels.peers)
    return replace(tunnels, peers=tuple(peers))
