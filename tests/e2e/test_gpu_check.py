"""scripts/gpu-check, with the stand-in in place of a GPU."""

import os
import subprocess
import sys
import tarfile

from conftest import BUILD, ROOT


def test_gpu_check_passes_when_rehearsed_on_the_stand_in(stand_in, tmp_path):
    """This shows that the checks run, and that they can pass."""
    env = {**os.environ, **stand_in, "PYTHONPATH": str(ROOT / "tests/cuda"), "PYTHON": sys.executable}
    command = [ROOT / "scripts/gpu-check", BUILD, "--device", "rehearsal", "--out", tmp_path]
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "13 passed, 0 failed, 13 skipped" in done.stdout
    # With a CUPTI that gives nothing, they fail.
    done = subprocess.run(
        [*command, "--only", "counts,graph"],
        env={**env, "STAND_IN": "taken"},
        capture_output=True,
        text=True,
        check=False,
        timeout=900,
    )
    assert done.returncode == 1 and "0 passed, 2 failed" in done.stdout
    with tarfile.open(done.stdout.split()[-1]) as archive:
        assert "FAIL  counts" in archive.extractfile("gpu-check/report.txt").read().decode()
        assert any(name.startswith("gpu-check/counts/trace/") for name in archive.getnames())
