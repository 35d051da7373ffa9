"""Other people's programs, built against the headers, an installed tree and the source tree."""

import os
import re
import shutil
import subprocess

import pytest
from conftest import BUILD, ROOT

STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror"]

IN_C = """
#include <opscope/backend.h>
#include <opscope/tables.h>
int main(void) {
  const opscope_selection both = OPSCOPE_HOST_AND_DEVICE;
  opscope_client client = {0};
  opscope_init(NULL, &client);
  opscope_start(client, &both);
  opscope_step step = opscope_step_begin(0, "", 0, 0);
  opscope_end(opscope_begin(OPSCOPE_KIND_USER, "work", 4, NULL, 0));
  opscope_step_end(step);
  return opscope_write_table("ops", NULL, NULL) == OPSCOPE_OK ? 0 : 1;
}
"""

IN_CPP = """
#include <opscope/backend.hpp>
int main(int count, char**) {
  opscope::Step step{count};
  OPSCOPE_SCOPE("work");
  OPSCOPE_SCOPE_ARGS(opscope::Kind::op, "matmul", opscope::Arg::tensor("float32", {2, 3}), {"split", count});
  opscope::AsyncScope request{"request"};
  opscope::counter("loss", 0.5);
}
"""


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def records_work(opscope, program):
    opscope("run", "-o", "trace", "--overwrite", "--", program)
    return "work" in [row["name"] for row in opscope.json("ops", "trace")["rows"]]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installed tree that has been moved since."""
    place = tmp_path_factory.mktemp("install")
    output_of("cmake", "--install", BUILD, "--prefix", place / "first")
    return (place / "first").rename(place / "moved")


@pytest.mark.parametrize(
    ("compiler", "file", "source"),
    [(["cc", "-std=c11"], "main.c", IN_C), (["c++", "-std=c++17"], "main.cpp", IN_CPP)],
    ids=["c11", "c++17"],
)
def test_strict_builds_with_pkg_config_and_with_no_library(opscope, prefix, tmp_path, compiler, file, source):
    (tmp_path / file).write_text(source)
    env = {**os.environ, "PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    flags = output_of("pkg-config", "--cflags", "--libs", "opscope-tables", env=env).split()
    output_of(*compiler, *STRICT, file, "-o", "on", *flags, cwd=tmp_path)
    opscope.path = prefix / "bin/opscope"
    assert records_work(opscope, "./on")

    output_of(*compiler, *STRICT, "-O1", "-DOPSCOPE_DISABLE", f"-I{prefix}/include", file, cwd=tmp_path)
    assert "opscope" not in output_of("nm", tmp_path / "a.out")
    assert "nothing was recorded" in opscope("run", "--", "./a.out").stderr


@pytest.mark.parametrize("line", ["find_package(opscope 0.1 REQUIRED)", f"add_subdirectory({ROOT} opscope)"])
def test_cmake_projects(opscope, prefix, tmp_path, line):
    (tmp_path / "main.cpp").write_text(IN_CPP)
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.22)
        project(user CXX)
        set(CMAKE_CXX_STANDARD 17)
        {line}
        add_executable(user main.cpp)
        target_link_libraries(user opscope::opscope)""")
    output_of("cmake", "-G", "Ninja", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path)
    assert "src/import" not in output_of("cmake", "--build", "build", cwd=tmp_path)
    assert records_work(opscope, "build/user")


def test_the_library_exports_its_header_and_needs_only_the_runtimes(prefix):
    library = prefix / "lib/libopscope.so"
    exported = {line.split()[-1] for line in output_of("nm", "-D", "--defined-only", library).splitlines()}
    headers = [prefix / "include/opscope/backend.h", *prefix.glob("include/opscope/c/*.h")]
    header = "".join(path.read_text() for path in headers)
    assert exported == set(re.findall(r"OPSCOPE_DETAIL_API\s+[\w *\n]*?(opscope_\w+)[(;]", header))
    needed = re.findall(r"NEEDED +(\S+?)\.so", output_of("objdump", "-p", library))
    assert {name for name in needed if not name.startswith("ld-")} <= {
        "libc",
        "libm",
        "libstdc++",
        "libgcc_s",
    }


def test_a_back_end_in_plain_c_builds_against_the_installed_package(
    opscope, prefix, compile_program, tmp_path
):
    env = {**os.environ, "PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    flags = output_of("pkg-config", "--cflags", "--libs", "opscope", env=env).split()
    shutil.copy(ROOT / "examples/timer_backend.c", tmp_path)
    output_of(
        "cc",
        "-std=c11",
        *STRICT,
        "-shared",
        "-fPIC",
        "timer_backend.c",
        "-o",
        "timer.so",
        *flags,
        cwd=tmp_path,
    )
    program = compile_program('OPSCOPE_SCOPE("work"); usleep(150000);')
    opscope("run", "-o", "trace", "--backends", "timer.so", "--", program)
    summary = opscope.json("summary", "trace")
    [device] = summary["ranks"][0]["devices"]
    assert (device["name"], device["idle_ns"]) == ("a timer", 0)
    assert device["tasks"] > 1 and 150e6 <= device["busy_ns"] <= summary["duration_ns"]
    assert summary["quality"]["complete"] and 0 < summary["quality"]["clock_error_ns"] < 1e6
    opscope("export", "trace", "--to", "data", "-o", "raw")
    assert (tmp_path / "raw/rank0.device0.timer%2Funit").read_text() == "us"

    done = opscope("run", "-o", "without", "--backends", "absent.so", "--", program)
    assert "cannot load a back end" in done.stderr and "work" in done.stderr


def test_the_moved_tree_records_pytorch(opscope, prefix, tmp_path):
    opscope.path = prefix / "bin/opscope"
    opscope.run_python("import torch; torch.ones(2).neg()")
    assert "aten::neg" in [row["name"] for row in opscope.json("ops", "trace")["rows"]]


def test_the_example_learns_and_is_explained(opscope):
    done = opscope("run", "-o", "trace", "--", BUILD / "examples/train_spirals")
    first, *_, last = (float(line.split()[-1]) for line in done.stdout.splitlines())
    assert last < first / 10
    assert opscope.json("ops", "trace")["rows"][0]["name"] == "matmul"
