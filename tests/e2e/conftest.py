"""Fixtures for tests that run the built command as a user would."""

import json
import os
import subprocess
import sys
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

    def run_python(self, script, **options):
        """Records the script into the directory `trace`."""
        return self("run", "-o", "trace", "--", sys.executable, "-c", script, **options)


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    """Tests neither use the user's cache of adapters nor take a rank or a job from around them."""
    for name in list(os.environ):
        if name.startswith(("OPSCOPE_", "SLURM_")) or name.endswith("RANK"):
            del os.environ[name]
    os.environ["OPSCOPE_CACHE_DIR"] = str(tmp_path_factory.mktemp("adapters"))


@pytest.fixture
def opscope(tmp_path):
    return Command(tmp_path)


@pytest.fixture
def shared_traces():
    traces = ROOT.parent / "shared/traces"
    if not traces.is_dir():
        pytest.skip("the reference traces are not beside this checkout")
    return traces


@pytest.fixture
def compile_program(tmp_path):
    """Builds a C++ program's main() against the built library, and gives its path."""

    def build(body, name="program", flags=()):
        source = tmp_path / f"{name}.cpp"
        headers = (
            "opscope/runtime.hpp",
            "opscope/backend.h",
            "opscope/tables.h",
            "thread",
            "clocale",
            "csignal",
            "unistd.h",
            "sys/wait.h",
        )
        includes = "".join(f"#include <{header}>\n" for header in headers)
        source.write_text(f"{includes}int main() {{\n{body}\n}}\n")
        flags = [
            *flags,
            f"-I{ROOT}/include",
            f"-L{BUILD}/lib",
            f"-Wl,-rpath,{BUILD}/lib",
            "-lopscope_tables",
            "-lopscope",
        ]
        subprocess.run(["c++", "-std=c++17", source, "-o", tmp_path / name, *flags], check=True)
        return tmp_path / name

    return build
