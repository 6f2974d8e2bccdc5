"""`nodeagent completion`, and the same completion for the plugin of kubectl and oc."""

import sys

import click
from click.shell_completion import ShellComplete, get_completion_class

from nodeagent.cli.main import nodeagent
from nodeagent.cli.options import examples

_VARIABLE = "_NODEAGENT_COMPLETE"
_FILES_TOO, _NO_FILES = ":0", ":4"  # the last line of cobra's protocol, which kubectl speaks


@click.command(
    "completion",
    epilog=examples("completion bash >> ~/.bashrc", "completion fish > ~/.config/fish/completions/nodeagent.fish"),
)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def command(shell: str) -> None:
    """Print the script that completes commands, options and node names."""
    completion = get_completion_class(shell)
    assert completion
    click.echo(completion(nodeagent, {}, "nodeagent", _VARIABLE).source())


def complete_for_kubectl() -> None:
    """kubectl runs this as `kubectl_complete-nodeagent`, with the words so far."""
    *words, unfinished = sys.argv[1:] or [""]
    items = ShellComplete(nodeagent, {}, "nodeagent", _VARIABLE).get_completions(words, unfinished)
    names = [item.value for item in items if item.type == "plain"]
    click.echo("\n".join([*names, _NO_FILES if names else _FILES_TOO]))
