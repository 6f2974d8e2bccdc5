"""`python -m lab.programs [GROUP...]`."""

import click

from lab import programs
from lab.errors import LabError


@click.command()
@click.argument("groups", nargs=-1, type=click.Choice(list(programs.GROUPS)))
def main(groups: tuple[str, ...]) -> None:
    """Fetch groups of programs into the cache: by default, those that the lab needs."""
    for group in groups or programs.LAB_GROUPS:
        if programs.folder(group).exists():
            continue
        click.echo(f"Fetching {group} into {programs.cache()}", err=True)
        try:
            programs.fetch(group)
        except (LabError, OSError) as error:
            raise click.ClickException(f"cannot fetch {group}: {error}") from error


main()
