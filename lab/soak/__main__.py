"""`python -m lab.soak`, which `make soak` runs with no network."""

import random
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from http.client import HTTPException
from statistics import median
from typing import TypeVar

import click

from lab import programs
from lab.cluster import Lab
from lab.errors import LabError
from lab.isolate import outside_links
from lab.soak.disturbances import DISTURBANCES, NUISANCES
from lab.soak.invariants import Flatness, Watchdog, is_all_clear
from lab.soak.rounds import Rounds, Timing
from lab.soak.scene import Scene
from lab.waiting import wait_until

T = TypeVar("T")
# How long a trouble stands once it is named. The first turn of each is brief, to keep a short run short.
FIRST_HOLD, LATER_HOLDS = 0.5, (0.5, 3.0, 12.0)
_FAILURES = (LabError, OSError, HTTPException)


@click.command()
@click.option("--minutes", type=click.FloatRange(0, 24 * 60), default=2, help="The least time to run for.")
@click.option("--seed", type=int, default=lambda: random.randrange(1_000_000), help="Decides the order of events.")
@click.option("--only", type=click.Choice(list(DISTURBANCES)), multiple=True, help="Leave out other disturbances.")
def main(minutes: float, seed: int, only: tuple[str, ...]) -> None:
    """Disturb two agents at random, until the time is up and each disturbance has had a turn."""
    if links := outside_links():
        raise click.UsageError(f"{links[0]} may lead to a real network. Run `make soak`.")
    click.echo(f"Soaking for at least {minutes:g} minutes with SEED={seed}")
    try:
        programs.require("faketime")
        with Lab() as lab, ExitStack() as agents:
            scene = Scene(lab, seed)
            for subject in scene.subjects:
                subject.start()
                agents.callback(subject.stop)
            try:
                _soak(scene, only or list(DISTURBANCES), 60 * minutes)
            except _FAILURES:
                _show_agents(scene)
                raise
    except _FAILURES as error:
        raise click.ClickException(f"{error}\nThe same order of events again: make soak SEED={seed}") from error


def _soak(scene: Scene, names: Sequence[str], seconds: float) -> None:
    for subject in scene.subjects:
        wait_until(partial(is_all_clear, subject), f"the {subject.name} agent to be all clear at the start")
        wait_until(subject.state_file.exists, f"the {subject.name} agent to store its state")
    timings: dict[str, list[Timing]] = defaultdict(list)
    disturbances, nuisances = _deal(scene.chance, names), _deal(scene.chance, [*NUISANCES, None])
    with Watchdog(scene.subjects) as watchdog:
        rounds, flatness, began = Rounds(scene, watchdog), Flatness(scene.steady, watchdog), time.monotonic()
        while flatness.warm is None or time.monotonic() - began < seconds:
            name = next(disturbances)
            nuisance = None if DISTURBANCES[name].load else next(nuisances)
            title = f"{name} + {nuisance}" if nuisance else name
            click.echo(f"{time.monotonic() - began:5.0f} s  {title:50}", nl=False)
            timing = rounds.play(name, nuisance, scene.chance.choice(LATER_HOLDS) if flatness.warm else FIRST_HOLD)
            timings[name].append(timing)
            flatness.check()
            if flatness.warm is None and len(timings) == len(set(names)):
                flatness.warm = flatness.latest
            now = flatness.latest
            click.echo(
                f"named in {timing.to_name:4.1f} s, recovered in {timing.to_recover:4.1f} s; "
                f"{now.resident_mib:.1f} MiB, {now.descriptors} descriptors, {now.tasks} tasks"
            )
        _summarize(timings, flatness)
    click.echo(
        f"/healthz was asked {watchdog.checks} times, and took {watchdog.slowest_answer:.2f} s at worst to say 200."
    )
    click.echo(f"Every invariant held for {sum(map(len, timings.values()))} rounds, {time.monotonic() - began:.0f} s.")


def _deal(chance: random.Random, cards: Sequence[T]) -> Iterator[T]:
    """In a random order, and each once before any comes again."""
    while True:
        yield from chance.sample(cards, len(cards))


def _summarize(timings: dict[str, list[Timing]], flatness: Flatness) -> None:
    click.echo(f"\n{'Seconds, median and worst':26}{'rounds':>8}{'to name':>16}{'to recover':>16}")
    for name, rows in sorted(timings.items()):
        figures = "".join(f"{median(column):10.1f}{max(column):6.1f}" for column in zip(*rows, strict=True))
        click.echo(f"{name:26}{len(rows):8}{figures}")
    click.echo(f"\n{'The steady agent':26}" + "".join(f"{field:>14}" for field in flatness.first._fields))
    for when, vitals in {
        "at first": flatness.first,
        "after one of each": flatness.warm,
        "at last": flatness.latest,
    }.items():
        click.echo(f"{when:26}" + "".join(f"{round(value, 1):14}" for value in vitals or ()))


def _show_agents(scene: Scene) -> None:
    for subject in scene.subjects:
        click.echo(f"\n\nThe end of the {subject.name} agent's log:\n{subject.agent.output[-4000:]}", err=True)
        with suppress(*_FAILURES):
            click.echo(f"{subject.verdict()}\n{subject.agent.get('/diagnose').text}", err=True)


main()
