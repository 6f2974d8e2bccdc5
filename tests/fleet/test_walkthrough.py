"""docs/walkthrough.md, run as written."""

import re
from contextlib import ExitStack
from pathlib import Path

from lab.agent import reasons
from lab.cluster import Lab
from lab.faults import inject
from tests.fleet.laptop import FOR_READERS, Fleet

BEFORE_THE_FIX, AFTER_THE_FIX = (Path(__file__).parents[2] / "docs/walkthrough.md").read_text().split("Fix it\n")
SYMPTOMS = ("PacketDroppedByFlow", "ServiceVIPUnreachable", "PodCannotReachVIP")


def steps(text):
    """Each command with its prompt, and the output shown under it."""
    blocks = "".join(re.findall(r"```console\n(.*?)```", text, re.DOTALL))
    parts = re.split(r"^(laptop\$|w1#) (.*)\n", blocks, flags=re.MULTILINE)[1:]
    return list(zip(parts[::3], parts[1::3], parts[2::3], strict=True))


def as_pattern(shown):
    pattern = re.escape(shown).replace(re.escape("...\n"), r"(?:.*\n)*")
    pattern = re.sub(r"\d+(?=\\ checks)", r"\\d+", pattern)
    # OVS logs the host's packet or the canary's, whichever comes first.
    pattern = re.sub(r"(?<=tcp,\\ )[\d\\.]+(?=\\ to)", r"\\S+", pattern)
    return re.sub(r"\d{4}\\-\d\d\\-\d\dT[\d:]{8}Z", r"\\S{20}", pattern)


def test_every_command_prints_what_the_page_shows(tmp_path):
    def follow(text):
        for prompt, command, shown in steps(text):
            host = lab.nodes[1] if prompt == "w1#" else lab.control_plane
            env = {} if prompt == "w1#" else {"KUBECONFIG": str(fleet.reader)}
            result = host.run("sh", "-c", f"cd {tmp_path} && {command}", env=env, check=False)
            assert result.stderr == ""
            assert re.fullmatch(as_pattern(shown), result.stdout), f"{command}\n{result.stdout}"
        return len(steps(text))

    with ExitStack() as stack:
        lab = stack.enter_context(Lab(nodes=3, tunnels=True, canary=True))
        fleet = Fleet(lab)
        agents = [
            stack.enter_context(node.agent("--kubeconfig", lab.agent_kubeconfig, FOR_READERS)) for node in lab.nodes
        ]
        for node, agent in zip(lab.nodes, agents, strict=True):
            fleet.add_pod(node.name, str(node.plan.address))
            agent.wait_until_informed()
        with inject(lab.nodes[1], "flow-loop"):
            agents[1].wait_for(lambda report: set(reasons(report)) == {"OVSTranslationLoop", *SYMPTOMS})
            assert follow(BEFORE_THE_FIX) > 0
        agents[1].wait_for(lambda report: reasons(report) == ["OVSTranslationLoop"])
        assert follow(AFTER_THE_FIX) > 0
