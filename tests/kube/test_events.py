"""Events are read for stuck pods, and for no others."""

import pytest

from lab.control_plane import objects
from nodeagent.kube.client import Client
from nodeagent.model.facts import PodEvent
from nodeagent.sources.kubernetes import events

SANDBOX = "FailedCreatePodSandBox"


@pytest.fixture
def asked(monkeypatch):
    """The namespace of each request for Events."""
    namespaces = []

    async def page(self, query, *arguments, real=Client.page):
        if query.resource == "events":
            namespaces.append(query.namespace)
        return await real(self, query, *arguments)

    monkeypatch.setattr(Client, "page", page)
    monkeypatch.setattr(events, "SHORTEST_PERIOD", 0.1)
    return namespaces


async def test_none_are_asked_for_while_no_pod_is_past_its_grace(cluster, name, start, asked):
    for pod in (cluster.create_pod(name), cluster.create_pod(name, stuck_for=1)):
        cluster.create_event(pod, SANDBOX, "over by now")
    board = await start(name, cluster.kubeconfig(), one_shot=True).settle()
    assert (board.pod_events.value, asked) == ((), [])


async def test_one_request_gives_each_stuck_pods_latest(cluster, name, start, asked):
    first, second, silent, running = (cluster.create_pod(name, stuck_for=age) for age in (600, 600, 600, None))
    cluster.create_event(first, SANDBOX, "latest", age=10)
    cluster.create_event(first, "FailedMount", "earlier", age=300)
    cluster.create_event(second, SANDBOX, f"start {'x' * 5000} end")
    cluster.create_event(silent, "FailedScheduling", "of no interest")
    cluster.create_event(running, SANDBOX, "over by now")
    board = await start(name, cluster.kubeconfig(), one_shot=True).settle()
    found = {event.pod_uid: event for event in board.pod_events.value}
    assert found.keys() == {first.uid, second.uid}
    assert found[first.uid] == PodEvent(first.uid, SANDBOX, "latest")
    words = found[second.uid].message.split()
    assert (words[0], words[-1], len(found[second.uid].message) < 2100) == ("start", "end", True)
    assert asked == ["default"]


async def test_they_come_when_the_grace_ends_and_go_with_the_pod(cluster, name, start, asked):
    board = await start(name, cluster.kubeconfig(), pod_grace=2).healthy()
    pod = cluster.create_pod(name, stuck_for=0)
    await board.until(lambda: asked)
    cluster.create_event(pod, SANDBOX, "late")
    await board.until(lambda: board.pod_events.value == (PodEvent(pod.uid, SANDBOX, "late"),))
    cluster.api.delete(pod.path)
    await board.until(lambda: board.pod_events.value == ())


async def test_ovnkubes_refusal_is_kept_beside_later_events_and_after_it_expires(cluster, name, start, asked):
    pod, refusal = cluster.create_pod(name, stuck_for=600), 'invalid primary network state for namespace "default"'
    cluster.create_event(pod, "ErrorReconcilingPod", refusal, age=300)
    cluster.create_event(pod, "ErrorReconcilingPod", "of no interest", age=200)
    cluster.create_event(pod, SANDBOX, "timed out", age=10)
    board = start(name, cluster.kubeconfig())
    await board.until(lambda: [event.message for event in board.pod_events.value or ()] == ["timed out", refusal])
    cluster.api.delete(f"/api/v1/namespaces/default/events?fieldSelector=involvedObject.uid={pod.uid}")
    cluster.create_event(pod, SANDBOX, "again")
    await board.until(lambda: [event.message for event in board.pod_events.value] == ["again", refusal])


async def test_many_namespaces_take_turns(cluster, name, start, asked, monkeypatch):
    monkeypatch.setattr(events, "MAX_LISTS", 2)
    for number in range(3):
        objects.create_namespace(cluster.api, f"{name}-{number}")
        cluster.create_event(cluster.create_pod(name, stuck_for=600, namespace=f"{name}-{number}"), SANDBOX, "stuck")
    once = await start(name, cluster.kubeconfig(), one_shot=True).settle()
    assert (len(once.pod_events.value), once.pod_events.problem) == (3, None)
    board = start(name, cluster.kubeconfig())
    await board.until(lambda: len(board.pod_events.value or ()) == 3)


async def test_a_kubelet_may_not_read_them_which_costs_nothing_else(cluster, name, start):
    cluster.create_pod(name, stuck_for=600)
    board = await start(name, cluster.kubeconfig(**cluster.inline_kubelet(name)), one_shot=True).settle()
    fact = board.pod_events.fact()
    assert "may not list events" in fact.problem
    assert "kubelet's credentials" in fact.hint
    assert board.problems == {None, fact.problem}
