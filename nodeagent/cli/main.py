"""The `nodeagent` command, and how it ends when something is wrong."""

import importlib
import logging
import os
import sys
from typing import NoReturn

import click

from nodeagent import __version__
from nodeagent.errors import InputError
from nodeagent.model.redaction import redacted
from nodeagent.model.text import printable

COMMANDS = (
    "audit",
    "canary",
    "completion",
    "diagnose",
    "explain",
    "fleet",
    "gather",
    "history",
    "inspect",
    "logs",
    "run",
    "trace",
)
EXIT_UNKNOWN = 3  # never 1 or 2, which would read as a verdict


class _Commands(click.Group):
    """Loads only the command that was asked for: the node's need Linux, and the laptop's would swell the daemon."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return importlib.import_module(f"nodeagent.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # click would end with status 1, which reads as a warning
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python fails to flush at exit
            return EXIT_UNKNOWN


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="nodeagent")
def nodeagent() -> None:
    """Names the cause when an OVN-Kubernetes node is Ready but its network is broken.

    Each option is also an environment variable: --log-window is NODEAGENT_LOG_WINDOW.
    """


class LogFormat(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s", "%FT%T%z")

    def format(self, record: logging.LogRecord) -> str:
        """A traceback, or a library's message, can quote anything."""
        return redacted(super().format(record))


def main() -> NoReturn:
    handler = logging.StreamHandler()
    handler.setFormatter(LogFormat())
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    try:
        sys.exit(nodeagent.main(prog_name="nodeagent", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message(), err=True)
    except click.ClickException as error:
        _complain(error.format_message())
    except InputError as error:
        _complain(str(error))
    except click.Abort:
        _complain("interrupted")
    except Exception:
        logging.exception("Internal error")
    sys.exit(EXIT_UNKNOWN)


def _complain(message: str) -> None:
    click.echo(f"nodeagent: {printable(message)}", err=True)
