#!/usr/bin/env python3
"""What programs may rely on, as lists of lines. test_compatibility.py wants every stored line again.

Run it to add what is new to the lists, and the answers of a trace that has none yet. It removes nothing.
"""

import gzip
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD = Path(os.environ.get("OPSCOPE_BUILD_DIR", ROOT / "build/release"))
TRACES = sorted(path.relative_to(HERE) for path in HERE.glob("v*/*") if not path.name.endswith(".gz"))
QUESTIONS = [
    "summary",
    "steps",
    "ops",
    "ops --by shape",
    "ops --by module",
    "ops --by kind",
    "ops --by node",
    "tasks --by shape",
    "tasks --by geometry",
    "ranks",
    "memory",
    "stages",
    "stages --each",
    "lines",
    "requests",
]
# These are words for people, or judgements that may get better. Their names stay.
FREE_TO_CHANGE = {"findings", "notes"}


def output_of(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=True, cwd=HERE, **options).stdout


def ask(*words):
    return json.loads(output_of(BUILD / "bin/opscope", *words, "--format", "json"))


def answers_of(trace):
    return {question: ask(*question.split(), trace) for question in QUESTIONS}


def stored_answers(trace):
    return HERE / f"{trace}.answers.json.gz"


def fields_in(value, path):
    if isinstance(value, list):
        return {field for item in value for field in fields_in(item, f"{path}[]")}
    if not isinstance(value, dict):
        return (
            set()
            if value is None
            else {f"{path} {'number' if type(value) in (int, float) else type(value).__name__}"}
        )
    return {
        field for key, item in value.items() for field in {f"{path}.{key}", *fields_in(item, f"{path}.{key}")}
    }


def json_fields():
    fields = set()
    for trace in TRACES:
        answers = {**answers_of(trace), "diff": ask("diff", trace, trace)}
        # Their figures rest on a model, which may get better, and on peaks that are measured.
        answers |= {verb: ask(verb, trace) for verb in ("path", "whatif")}
        answers["roofline"] = ask("roofline", trace, "--peak", "float32=1T,memory=100G")
        if (HERE / trace).is_dir():
            answers["status"] = ask("status", trace)
        for question, answer in answers.items():
            # A finding is there only while its rule holds.
            findings = answer.pop("findings", [])
            fields |= fields_in(answer, f"{question}: ")
            fields |= {f"summary: .findings[].{key}" for finding in findings for key in finding}
    return fields


def c_symbols():
    libraries = "libopscope.so", "libopscope_tables.so"
    return {
        f"{name} {line.split()[-1]}"
        for name in libraries
        for line in output_of("nm", "-D", "--defined-only", BUILD / "lib" / name).splitlines()
    }


def members_in(body):
    while "{" in body:
        body = re.sub(r"\{[^{}]*\}", "", body)
    body = re.sub(r"\(\*(\w+)\)\([^()]*\)", r" \1", body)
    return re.findall(r"(\w+)(?:\[\w+\])?\s*[,;]", body)


def c_layout():
    """Constants, members' offsets and sizes, and structs' sizes. One with `struct_size` may grow."""
    headers = sorted((ROOT / "include/opscope").rglob("*.h"))
    text = re.sub(r"/\*.*?\*/", "", "".join(path.read_text() for path in headers), flags=re.S)
    prints = [
        f'printf("{name} = %ld\\n", (long){name});'
        for body in re.findall(r"enum[^{;]*\{(.*?)\}", text, re.S)
        for name in re.findall(r"(OPSCOPE_\w+)\s*(?:=[^,]*)?(?:,|$)", body.strip())
    ]
    for body, name in re.findall(r"^typedef struct \w+ \{(.*?)^\} (\w+);", text, re.S | re.M):
        members = members_in(body)
        prints += [
            f'printf("{name}.{member} at %zu of %zu\\n", offsetof({name}, {member}), '
            f"sizeof((({name}*)0)->{member}));"
            for member in members
        ]
        if "struct_size" not in members:
            prints.append(f'printf("{name} of %zu\\n", sizeof({name}));')
    includes = "".join(
        f"#include <{name}>\n" for name in ("stddef.h", "stdio.h", "opscope/opscope.h", "opscope/backend.h")
    )
    with tempfile.TemporaryDirectory() as scratch:
        source = f"{includes}int main(void) {{\n{chr(10).join(prints)}\n}}\n"
        output_of("cc", "-x", "c", "-", f"-I{ROOT}/include", "-o", f"{scratch}/layout", input=source)
        return set(output_of(f"{scratch}/layout").splitlines())


def flags():
    found = set()
    for line in output_of(BUILD / "bin/opscope", "completion", "fish").splitlines():
        if verb := re.search(r"= (\w+) 2>", line):
            options = line.split(" -d ")[0]
            names = [f"--{name}" for name in re.findall(r" -l (\S+)", options)] + [
                f"-{name}" for name in re.findall(r" -s (\S+)", options)
            ]
            choices = " ".join(re.findall(r" -a '(.*)'", options)).split()
            found |= {f"{verb[1]} {name}" for name in names} | {
                f"{verb[1]} {names[0]} {choice}" for choice in choices
            }
    return found


def python_names():
    script = """
import inspect, opscope
def show(name, thing):
    print(name)
    for argument in inspect.signature(thing).parameters if inspect.isfunction(thing) else ():
        print(f"{name}({argument})")
for name in opscope.__all__:
    show(name, thing := getattr(opscope, name))
    for member in vars(thing) if inspect.isclass(thing) else ():
        if not member.startswith("_"):
            show(f"{name}.{member}", getattr(thing, member))
"""
    return set(
        output_of(
            sys.executable, "-c", script, env={**os.environ, "PYTHONPATH": str(BUILD / "python")}
        ).splitlines()
    )


LISTS = {
    "c_symbols": c_symbols,
    "c_layout": c_layout,
    "flags": flags,
    "json_fields": json_fields,
    "python_names": python_names,
}


def stored_lines(name):
    path = HERE / f"{name}.txt"
    return set(path.read_text().splitlines()) if path.exists() else set()


if __name__ == "__main__":
    for name, make in LISTS.items():
        (HERE / f"{name}.txt").write_text(
            "".join(f"{line}\n" for line in sorted(stored_lines(name) | make()))
        )
    for trace in TRACES:
        if not stored_answers(trace).exists():
            stored_answers(trace).write_bytes(gzip.compress(json.dumps(answers_of(trace)).encode(), mtime=0))
