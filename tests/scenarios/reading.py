"""The parts of a JSON report that scenarios compare."""


def causes(report):
    return tuple(one["reason"] for one in report["findings"] if one["severity"] != "info" and not one["explained_by"])


def symptoms(report):
    return {one["reason"] for one in report["findings"] if one["explained_by"]}


def finding(report, reason):
    return next(one for one in report["findings"] if one["reason"] == reason)
