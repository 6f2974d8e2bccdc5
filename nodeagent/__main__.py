"""`nodeagent`, and `python -m nodeagent`."""

import sys
from typing import NoReturn


def main() -> NoReturn:
    if sys.argv[1:] == ["canary"]:  # click would take it past its memory budget
        from nodeagent.canary.process import main as run
    else:
        from nodeagent.cli.main import main as run
    run()


if __name__ == "__main__":
    main()
