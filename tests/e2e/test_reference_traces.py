"""Real traces from public projects, against the answers that are kept beside them."""

import subprocess


def test_every_figure_matches(opscope, shared_traces):
    check = shared_traces.parent / "check-traces"
    done = subprocess.run([check, opscope.path], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
