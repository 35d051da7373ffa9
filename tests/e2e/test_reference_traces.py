"""Real traces from public projects, against the answers that are kept beside them."""

import subprocess


def test_every_figure_matches(opscope, shared_traces):
    check = shared_traces.parent / "check-traces"
    done = subprocess.run([check, opscope.path], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_databases_and_rocprofv3s_files_match_too(opscope, shared_traces):
    shared = shared_traces.parent
    command = [shared / "check-traces", opscope.path, "--expected", shared / "more-traces/expected.json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
