"""What the tests of findings share."""

import shlex

from made_run import MadeRun

STEPS = 10
FIELDS = [
    "id",
    "message",
    "cost_ns",
    "share",
    "gain_ns",
    "rank",
    "every_steps",
    "since_ns",
    "source",
    "evidence",
    "advice",
    "gain",
    "command",
]


def findings_of(opscope, *arguments):
    """The findings by id, in their order. The command of each is run too."""
    findings = opscope.json("summary", *arguments)["findings"]
    for finding in findings:
        assert list(finding) == FIELDS
        assert finding["message"] and finding["advice"] and 0 <= finding["share"] <= 1
        program, *words = shlex.split(finding["command"])
        assert program == "opscope" and opscope(*words).stdout
    costs_ns = [finding["cost_ns"] for finding in findings]
    assert costs_ns == sorted(costs_ns, reverse=True)
    return {finding["id"]: finding for finding in findings}


def job(body, steps=STEPS, **options):
    run = MadeRun(**options)
    for index in range(steps):
        with run.step(index):
            body(run, index)
    return run
