"""`python -m lab.kernel [--kvm] COMMAND...`."""

import sys

import click

from lab.errors import LabError
from lab.kernel.guest import run_in_guest


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--kvm", is_flag=True, help="Use the machine's virtualisation. The default is to emulate.")
@click.argument("command", nargs=-1, required=True)
def main(kvm: bool, command: tuple[str, ...]) -> None:
    """Run a command as root in a guest that has no network device, and sees this machine's files read-only."""
    try:
        sys.exit(run_in_guest(command, kvm=kvm))
    except LabError as error:
        raise click.ClickException(str(error)) from error


main()
