"""The instructions that light mode adds to 100 steps of torch_cost.py's model, on all threads, by
Callgrind.
"""

from __future__ import annotations

import ctypes
import gc
import re
import subprocess
import sys
import tempfile
from pathlib import Path

STEPS = 100
REQUESTS = """
#include <valgrind/callgrind.h>
void begin(void) { CALLGRIND_START_INSTRUMENTATION; CALLGRIND_ZERO_STATS; }
void end(void) { CALLGRIND_DUMP_STATS; CALLGRIND_STOP_INSTRUMENTATION; }
"""


def count_under_callgrind(scratch: Path) -> None:
    import opscope
    from torch_cost import training_step

    callgrind, step = ctypes.CDLL(str(scratch / "requests.so")), training_step()

    def count() -> None:
        for _ in range(5):
            step()
        gc.collect()  # so that neither count has a full collection
        callgrind.begin()
        for _ in range(STEPS):
            step()
        callgrind.end()

    count()
    with opscope.record(scratch / "trace", detail_every=STEPS) as recording:
        count()
    if sum(row["detailed"] for row in recording.open().steps()["rows"]) != 1:
        sys.exit("there was not one detailed step")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        build = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", f"{scratch}/requests.so"]
        subprocess.run(build, input=REQUESTS, text=True, check=True)
        flags = ["-q", "--tool=callgrind", "--instr-atstart=no", f"--callgrind-out-file={scratch}/count"]
        subprocess.run(["valgrind", *flags, sys.executable, __file__, scratch], check=True)
        dumps = (Path(f"{scratch}/count.{number}").read_text(errors="replace") for number in (1, 2))
        plain, light = (int(re.findall(r"^totals: (\d+)", dump, re.MULTILINE)[0]) for dump in dumps)
    print(
        f"Light mode, one step in {STEPS}: {light:,} instructions against {plain:,}, {light / plain - 1:+.2%}"
    )


if __name__ == "__main__":
    count_under_callgrind(Path(sys.argv[1])) if sys.argv[1:] else main()
