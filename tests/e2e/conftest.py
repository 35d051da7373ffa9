"""Fixtures for tests that run the built command as a user would."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("OPSCOPE_BUILD_DIR", ROOT / "build/release"))
TOOLS = Path(
    subprocess.run(
        [ROOT / "scripts/setup", "where"], capture_output=True, text=True, check=True
    ).stdout.strip()
)

DDP_JOB = ROOT / "tests/e2e/ddp_job.py"
# The ranks find each other through a file, and talk over the loopback interface.
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo"}


def torchrun(ranks):
    return [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr",
        "127.0.0.1",
        "--nproc-per-node",
        str(ranks),
    ]


def family_of(pid):
    """The process and all that descend from it, parents first."""
    family = [pid]
    for member in family:
        for children in Path(f"/proc/{member}").glob("task/*/children"):
            with contextlib.suppress(OSError):
                family += map(int, children.read_text().split())
    return family


def eventually(look, seconds=120):
    """The first answer of `look` that is true."""
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.1)
    return found


def differences(one, other, path=""):
    """Where two JSON values differ. Sums of reals may differ by their order of adding."""
    if isinstance(one, dict) and isinstance(other, dict) and one.keys() == other.keys():
        return [found for key in one for found in differences(one[key], other[key], f"{path}.{key}")]
    if isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        return [
            found for at, item in enumerate(one) for found in differences(item, other[at], f"{path}[{at}]")
        ]
    same = one == (pytest.approx(other, rel=1e-9) if isinstance(other, float) else other)
    return [] if same else [f"{path}: {one!r:.300} against {other!r:.300}"]


def headers_named(variable):
    folder = re.search(rf"{variable}:PATH=(.*)", (BUILD / "CMakeCache.txt").read_text())[1]
    if folder.endswith("NOTFOUND"):
        pytest.skip("opscope was built without NVIDIA's headers")
    return folder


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

    def run_python(self, script, *flags, **options):
        """Records the script into the directory `trace`."""
        return self("run", "-o", "trace", *flags, "--", sys.executable, "-c", script, **options)

    def rows(self, verb, *flags, trace="trace"):
        """An answer's rows by name."""
        return {row["name"]: row for row in self.json(verb, trace, *flags)["rows"]}

    @contextlib.contextmanager
    def job(self, *arguments, env=None):
        """`opscope run -o trace` in the background. Whatever is left of it is killed afterwards."""
        command = [self.path, "run", "-q", "-o", "trace", *map(str, arguments)]
        environment = {**os.environ, **(env or {})}
        with subprocess.Popen(
            command,
            cwd=self.directory,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        ) as process:
            try:
                yield process
            finally:
                for pid in reversed(family_of(process.pid)):
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)


@pytest.fixture(scope="session", autouse=True)
def _own_environment():
    """Tests neither use the user's cache of adapters nor take a rank, a job or a width from around them."""
    for name in list(os.environ):
        if name.startswith(("OPSCOPE_", "SLURM_")) or name.endswith("RANK") or name == "COLUMNS":
            del os.environ[name]
    os.environ["OPSCOPE_CACHE_DIR"] = str(BUILD / "tests/adapters")


STAND_IN_FLAGS = (
    f"-I{ROOT}/tests/cuda",
    f"-L{BUILD}/tests/stand-in",
    "-Wl,--no-as-needed",
    "-l:libcuda.so.1",
    "-ltorch_stand_in",
)


@pytest.fixture
def stand_in():
    """The environment in which a program finds the stand-ins for CUDA's driver and CUPTI."""
    headers_named("OPSCOPE_CUPTI_INCLUDE")
    return {"LD_LIBRARY_PATH": str(BUILD / "tests/stand-in")}


@pytest.fixture
def cuda_program(compile_program, stand_in):
    """As compile_program, for one that calls tests/cuda/stand_in.h."""

    def build(body):
        return compile_program(body, flags=STAND_IN_FLAGS, more_headers=["stand_in.h"])

    return build


@pytest.fixture
def python_env(stand_in):
    """The same for a Python program, which can import `stand_in` and `opscope`."""
    return {**stand_in, "PYTHONPATH": f"{ROOT}/tests/cuda:{BUILD}/python"}


@pytest.fixture
def run_with_package(tmp_path):
    """Runs a script that can import the built package, and gives what it printed."""

    def run(script, env=None):
        environment = {**os.environ, "PYTHONPATH": str(BUILD / "python"), **(env or {})}
        (tmp_path / "script.py").write_text(script)
        done = subprocess.run(
            [sys.executable, "script.py"],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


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

    def build(body, name="program", flags=(), more_headers=()):
        source = tmp_path / f"{name}.cpp"
        headers = (
            "opscope/runtime.hpp",
            "opscope/backend.h",
            "opscope/tables.h",
            *more_headers,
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
