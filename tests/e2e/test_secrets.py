"""Secrets are neither stored nor shown, whoever wrote the trace."""

import json
import shlex

import pytest
from conftest import ROOT

STEPS = 'for (int i = 0; i < 6; ++i) { opscope::Step step{i}; OPSCOPE_SCOPE("work"); }'
COMMANDS = {
    "--token=hf_SECRET --db-password SECRET": "--token=*** --db-password ***",
    "--innocent SECRET SECRET": "--innocent ***",
    "wandb.key=SECRET DSN=host=a,pw=SECRET lr=3e-4": "wandb.key=*** DSN=*** lr=3e-4",
    "https://me:SECRET@example.org/x.py https://example.org/?sig=SECRET": "***",
    "-H 'Authorization: Bearer SECRET' -v -pSECRET": "-H *** -v ***",
    "--password --secret --pin 1234 --account 12345678": "--password *** --pin *** --account ***",
    "--note 'a --secret b' SECRET== SECRET= --login secret=1": "--note *** --login ***",
    "--hook host/SECRET/x.py --phrase SECRET.sh -u train.py": "--hook *** --phrase *** -u train.py",
    "train.py --epochs 3 --batch=4096 --out secret.py": "train.py --epochs 3 --batch=4096 --out ***",
}


def blocks_of(path):
    """The bytes of a file of ours, with each block unpacked."""
    # The Python that tests other frameworks collects this file too, and has no pyarrow.
    import pyarrow

    data, at, blocks = path.read_bytes(), 32, []
    while at < len(data):
        end = at + 104 + int.from_bytes(data[at + 4 : at + 8], "little")
        blocks.append(data[at + 104 : end])
        at = end
    return b"".join(pyarrow.CompressedInputStream(pyarrow.BufferReader(one), "zstd").read() for one in blocks)


def outputs_of(opscope, trace):
    """All that can be written of a trace, as one run of bytes."""
    names = [f"out.{to}" for to in ("perfetto", "chrome", "csv", "folded")]
    for name in names:
        opscope("export", trace, "--to", name[4:], "-o", name)
    opscope("report", trace, "-o", "out.html")
    opscope("convert", trace, "-o", "out.optables")
    written = [(opscope.directory / name).read_bytes() for name in (*names, "out.html")]
    status = opscope("status", trace, "--format", "json", status=None).stdout.encode()
    return b"".join([*written, blocks_of(opscope.directory / "out.optables"), status])


def test_only_what_cannot_be_secret_is_stored(opscope, compile_program, tmp_path):
    compile_program(STEPS)
    for given, kept in COMMANDS.items():
        command = ["./program", *shlex.split(given)]
        opscope("run", "-q", "--overwrite", "-o", "trace", "--", *command, env={"API_KEY": "SECRET"})
        [process] = opscope.json("status", "trace")["processes"]
        assert process["command"] == f"./program {kept}"
        [stored] = map(blocks_of, tmp_path.glob("trace/*.opscope"))
        assert process["command"].encode() in stored and b"SECRET" not in stored


def test_diff_names_its_commands_without_their_secrets(opscope, compile_program, tmp_path):
    compile_program(STEPS)
    base = "HF_TOKEN=SECRET ./program --size 8 --note 'a && SECRET'; export A=SECRET"
    new = "A=$(echo x; echo SECRET ) ./program"
    flags = ["--base-command", base, "--new-command", new, "--runs", 2]
    for form in ("markdown", "json", "table"):
        shown = opscope("diff", *flags, "--format", form, "--report", "diff.html").stdout
        assert "./program --size 8" in shown
        assert "SECRET" not in shown + (tmp_path / "diff.html").read_text()


def test_a_command_that_cannot_start_is_named_without_its_secret(opscope):
    said = opscope("run", "--", "HF_TOKEN=SECRET", "python", status=127).stderr
    assert "HF_TOKEN=***: cannot run it" in said
    quoted = opscope("run", "--", "python train.py --token SECRET", status=127).stderr
    assert "python train.py --token ***: cannot run it" in quoted


@pytest.mark.parametrize("name", ["trace", "converted.optables", "exported.json"])
def test_what_an_earlier_release_stored_is_shown_without_secrets(opscope, name):
    """They record `./program --token=hf_SECRET --db-password SECRET https://me:SECRET@... --epochs 3`."""
    trace = ROOT / "tests/e2e/whole_command" / name
    [file] = trace.glob("*.opscope") if trace.is_dir() else [trace]
    assert b"hf_SECRET" in (file.read_bytes() if file.suffix == ".json" else blocks_of(file))
    shown = outputs_of(opscope, trace)
    assert b"--token=*** --db-password *** --epochs 3" in shown and b"SECRET" not in shown
    assert opscope.rows("ops", trace="out.optables")["work"]["count"] == 6


def test_another_profilers_trace_is_shown_without_secrets(opscope, tmp_path):
    names = [
        "python train.py --token SECRET",
        "./serve SECRET",
        "db://me:SECRET@host",
        "Main loop 2",
    ]
    arguments = {"cmd": "curl -u me:SECRET", "HF_TOKEN": "SECRET", "at": "s3://b/k?sig=SECRET", "mode": "a b"}
    events = []
    for pid, name in enumerate(names, 1):
        events.append({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}})
        events.append({"ph": "X", "name": "work", "pid": pid, "tid": 1, "ts": 1, "dur": 5, "args": arguments})
    (tmp_path / "other.json").write_text(json.dumps(events))
    shown = outputs_of(opscope, "other.json")
    assert b"SECRET" not in shown
    assert all(text in shown for text in (b"python train.py --token ***", b"Main loop 2", b"a b"))
    assert opscope.rows("ops", trace="out.optables")["work"]["count"] == 4
