"""The status of a pod's containers."""

from nodeagent.kube.objects import Time, Wire
from nodeagent.logs.ovnkube import last_fatal
from nodeagent.model.facts import Container, FatalError, Run
from nodeagent.model.redaction import redacted

# Any other reason to wait, such as a missing image, arises only once the sandbox is there.
_REASONS_WITHOUT_SANDBOX = ("", "ContainerCreating", "PodInitializing")
_MAX_MESSAGE = 4096  # the kubelet's own limit


class _Waiting(Wire, frozen=True):
    reason: str = ""


class _Running(Wire, frozen=True):
    started_at: Time | None = None


class _Terminated(Wire, frozen=True):
    exit_code: int = 0
    reason: str = ""
    message: str = ""  # the end of its output, under the policy FallbackToLogsOnError
    started_at: Time | None = None
    finished_at: Time | None = None

    def digest(self) -> Run | None:
        """None where the kubelet lost track of the container, as over a reboot."""
        if self.started_at is None or self.finished_at is None:
            return None
        said = last_fatal(redacted(self.message[-_MAX_MESSAGE:]))
        fatal = FatalError(said.trouble.kind, said.text) if said else None
        return Run(self.started_at.timestamp(), self.finished_at.timestamp(), self.exit_code, self.reason, fatal)


class _State(Wire, frozen=True):
    waiting: _Waiting = _Waiting()
    running: _Running | None = None
    terminated: _Terminated | None = None


class ContainerStatus(Wire, frozen=True):
    name: str = ""
    restart_count: int = 0
    state: _State = _State()
    last_state: _State = _State()

    @property
    def has_sandbox(self) -> bool:
        return self.state.running is not None or self.state.waiting.reason not in _REASONS_WITHOUT_SANDBOX

    @property
    def had_sandbox(self) -> bool:
        return self.has_sandbox or bool(self.state.terminated or self.last_state.terminated)

    def has_finished(self, restart_policy: str) -> bool:
        end = self.state.terminated
        return end is not None and (restart_policy == "Never" or (restart_policy == "OnFailure" and end.exit_code == 0))

    def digest(self) -> Container:
        running, ended = self.state.running, (self.state.terminated, self.last_state.terminated)
        return Container(
            name=self.name,
            running_since=(running.started_at.timestamp() if running.started_at else 0.0) if running else None,
            waiting=self.state.waiting.reason,
            restarts=self.restart_count,
            runs=tuple(run for end in ended if end and (run := end.digest())),
        )
