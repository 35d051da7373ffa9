"""Fixtures for tests that run the built command as a user would."""

import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("OPSCOPE_BUILD_DIR", ROOT / "build/release"))


class Command:
    """The opscope command, run in a test's own directory."""

    def __init__(self, directory):
        self.path = BUILD / "bin/opscope"
        self.directory = directory

    def __call__(self, *arguments, status=0, env=None, **options):
        done = subprocess.run(
            [self.path, *map(str, arguments)],
            cwd=self.directory,
            env={**os.environ, **(env or {})},
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
            **options,
        )
        assert status is None or done.returncode == status, done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--format", "json", **options).stdout)


@pytest.fixture
def opscope(tmp_path):
    return Command(tmp_path)


@pytest.fixture
def shared_traces():
    traces = ROOT.parent / "shared/traces"
    if not traces.is_dir():
        pytest.skip("the reference traces are not beside this checkout")
    return traces
