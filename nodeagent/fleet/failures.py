"""Why one node's agent gave no answer, and the way onto the node that is left."""

import re
import shlex
from contextlib import suppress

from nodeagent.errors import InputError
from nodeagent.kube.reply import Reply
from nodeagent.model.readers import NO_SUCH_PAGE, VERSION_HEADER
from nodeagent.model.text import printable

NOT_AN_AGENT = "what answers is not an agent"
NO_SUCH_NODE = "there is no such node"
SILENT = "the agent does not answer"
TOO_OLD = "the agent is too old"
ASK_FOR_REPORT = "-s localhost:9068/diagnose"
_MOST_WORDS = 240  # characters of the agent's own


class AgentError(InputError):
    """`problem` is in words that many nodes can share. `status` is the agent's own, if it answered."""

    def __init__(
        self, node: str, problem: str, detail: str | None = None, status: int | None = None, retry_after: int = 0
    ) -> None:
        self.node, self.problem, self.status, self.retry_after = node, problem, status, retry_after
        self.detail = detail and printable(detail).removesuffix(".")
        super().__init__(f"{printable(node, 253)}: {problem}{f': {self.detail}' if self.detail else ''}.")


def refusal_of(node: str, path: str, reply: Reply) -> AgentError:
    said = printable(reply.body[: 4 * _MOST_WORDS].decode(errors="replace").strip(), _MOST_WORDS)
    lacks_the_route = reply.status == 404 and said.startswith(NO_SUCH_PAGE)
    if lacks_the_route or (reply.status == 401 and VERSION_HEADER not in reply.headers):
        return AgentError(node, TOO_OLD, f"update it to read {path} from a workstation", reply.status)
    problems = {401: "the agent refuses the token", 429: "the agent is busy", 503: "the agent cannot answer now"}
    wait = 0
    with suppress(ValueError):
        wait = min(max(int(reply.headers.get("Retry-After", "")), 0), 300)
    return AgentError(node, problems.get(reply.status, "the agent refuses the request"), said, reply.status, wait)


def pastable(node: str) -> str:
    return node if re.fullmatch(r"[a-z0-9][a-z0-9.-]{0,252}", node) else "NODE"


def way_onto(node: str, by_curl: str = ASK_FOR_REPORT) -> str:
    """`oc debug node` is no such way: it needs the API, and the node's kubelet to reach it."""
    command = f"ssh core@{pastable(node)} {shlex.join(['curl', *by_curl.split()])}"
    return f"To ask without the API, run `{command}`, or use the node's console."
