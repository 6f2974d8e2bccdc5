"""How well each name server has answered the canary, over its last few rounds."""

from collections.abc import Sequence

from nodeagent.model.facts.canary import DnsFailures
from nodeagent.sources.probes.canary_call import Result
from nodeagent.sources.probes.loss import LossMeter

_ERRORS = {1: "FORMERR", 2: "SERVFAIL", 3: "NXDOMAIN", 4: "NOTIMP", 5: "REFUSED"}


class DnsMeter:
    def __init__(self) -> None:
        self.failures: tuple[DnsFailures, ...] = ()
        self._meters: dict[str, LossMeter] = {}

    def note(self, results: Sequence[Result]) -> None:
        self._meters = {result.target: self._meters.get(result.target) or LossMeter() for result in results}
        failures = []
        for result in results:
            meter, sample, error = self._meters[result.target], result.sample, None
            if sample is None:
                meter.note(1, int(result.failed_phase is not None))
            elif sample.errors and sample.lost + sample.errors == sample.sent:
                error = _ERRORS.get(sample.code, f"error {sample.code}")
            else:
                meter.note(sample.sent, sample.lost + sample.errors)
            if error or meter.loss:
                failures.append(DnsFailures(result.target, meter.loss, error))
        self.failures = tuple(failures)

    @property
    def is_undecided(self) -> bool:
        return any(meter.is_undecided for meter in self._meters.values())
