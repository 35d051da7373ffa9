"""`opscope doctor`, on this machine and on ones that lack things."""

import sys

from conftest import headers_named


def examine(opscope, *flags, **options):
    return {row["name"]: row for row in opscope.json("doctor", *flags, **options)["rows"]}


def test_a_machine_that_has_everything(opscope, stand_in):
    rows = examine(opscope, "--python", sys.executable, env=stand_in)
    assert list(rows) == [
        "clock",
        "files",
        "pytorch",
        "compiler",
        "driver",
        "cupti",
        "nvtx",
        "opencl",
        "itt",
        "llama.cpp",
        "transformers",
    ]
    assert all(row["ok"] and row["cure"] is None for row in rows.values()), rows
    assert rows["driver"]["finding"] == "CUDA 13.0, 2 × Stand-in GPU"
    assert "Portable Computing Language" in rows["opencl"]["finding"]
    assert list(opscope.directory.iterdir()) == []


def test_each_thing_that_is_wrong_has_a_cause_and_a_cure(opscope, stand_in, tmp_path):
    (tmp_path / "file").touch()
    env = {
        **stand_in,
        "STAND_IN": "taken",
        "CXX": "no-such-compiler",
        "OCL_ICD_VENDORS": str(tmp_path),
        "OPSCOPE_CACHE_DIR": str(tmp_path),
        "NVTX_INJECTION64_PATH": "/nsight.so",
    }
    rows = examine(opscope, "--python", sys.executable, "-o", "file/trace", env=env)
    causes = {
        "files": "no directory",
        "pytorch": "no operators",
        "compiler": "no-such-compiler",
        "cupti": "another profiler",
        "nvtx": "/nsight.so",
        "opencl": "no platform",
    }
    assert {name for name, row in rows.items() if not row["ok"]} == set(causes)
    assert all(cause in rows[name]["finding"] and rows[name]["cure"] for name, cause in causes.items())
    assert "To mend it: install g++" in opscope("doctor", "--python", sys.executable, env=env).stdout


def test_a_python_that_is_missing_or_crashes(opscope, tmp_path):
    headers_named("OPSCOPE_CUPTI_INCLUDE")
    assert "cannot be run" in examine(opscope, "--python", "no-such-python")["pytorch"]["finding"]
    crashing = tmp_path / "python"
    crashing.write_text("#!/bin/sh\nkill -SEGV $$\n")
    crashing.chmod(0o755)
    assert "signal 11" in examine(opscope, "--python", crashing)["pytorch"]["finding"]
