"""The recorder handles SIGBUS, and the program's own bus errors go as they would without it."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import BUILD

HABITS = [
    "faults",
    "raises",
    "jumps-out",
    "handles-once",
    "ignores-and-execs",
    "is-interrupted",
    "installs-again",
    "chains-by-signal",
    "restores-by-signal",
    "faults-in-handler",
    "has-a-small-stack",
]


def test_a_programs_handlers_work_as_they_did(opscope):
    def outcomes(habit):
        command = [BUILD / "tests/bus_errors", habit]
        bare = subprocess.run(command, capture_output=True, text=True, check=False)
        recorded = opscope("run", "-q", "-o", habit, "--", *command, status=None)
        return [(habit, done.returncode, done.stdout) for done in (bare, recorded)]

    with ThreadPoolExecutor(len(HABITS)) as threads:
        for bare, recorded in threads.map(outcomes, HABITS):
            assert bare[1] in (0, -signal.SIGBUS) and recorded == bare


@pytest.mark.parametrize("fault", ["os.kill(os.getpid(), signal.SIGBUS)", "file.truncate(0), mapped[0]"])
@pytest.mark.parametrize("first", ["pass", "faulthandler.enable(); time.sleep(1.5)"])
def test_a_pythons_own_bus_errors_end_it_as_they_did(opscope, fault, first):
    script = f"""
import faulthandler, mmap, os, signal, sys, tempfile, time
sys.path.insert(0, "{BUILD}/python")
import opscope
file = tempfile.TemporaryFile()
file.truncate(4096)
mapped = mmap.mmap(file.fileno(), 4096)
with opscope.scope("first"): {first}
assert signal.getsignal(signal.SIGBUS) == signal.SIG_DFL
{fault}"""
    command = [sys.executable, "-c", script]
    bare = subprocess.run(command, capture_output=True, text=True, check=False)
    recorded = opscope("run", "-q", "-o", "trace", "--", *command, status=-signal.SIGBUS)
    assert bare.returncode == -signal.SIGBUS
    assert recorded.stderr.count("Fatal Python error") == bare.stderr.count("Fatal Python error")
