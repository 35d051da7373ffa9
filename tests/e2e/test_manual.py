"""The manual matches the product."""

import os
import re
import subprocess
import sys

import pytest
from conftest import BUILD, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks_in(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture
def flags_by_verb(opscope):
    verbs = re.findall(r"^  (\w+)  +[A-Z]", opscope("--help").stdout, re.M)
    assert len(verbs) > 10
    return {verb: set(re.findall(r"--\w[\w-]*", opscope(verb, "--help").stdout)) for verb in verbs}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors_of(target)), f"{path}#{anchor}"


def test_every_verb_and_flag_is_in_the_manual_and_the_examples_use_no_other(flags_by_verb):
    manual = "".join(page.read_text() for page in PAGES)
    listed = re.findall(r"^\| \[?`(\w+)", (ROOT / "docs/commands.md").read_text(), re.M)
    assert sorted(listed) == sorted(flags_by_verb)
    for flag in set().union(*flags_by_verb.values()):
        assert flag in manual or f"`{flag[2:].replace('-', '_')}`" in manual
    for page in PAGES:
        for verb, rest in re.findall(r"\bopscope (\w+) ([^#|\n]*)", "".join(blocks_in(page, "sh"))):
            assert set(re.findall(r"--\w[\w-]*", rest.split("-- ")[0])) <= flags_by_verb[verb], page.name


def test_the_tutorial_runs_as_written(opscope, tmp_path):
    page = ROOT / "docs/tutorial.md"
    (tmp_path / "train.py").write_text(blocks_in(page, "python")[0])
    path = os.pathsep.join([str(BUILD / "bin"), os.path.dirname(sys.executable), os.environ["PATH"]])
    # Two runs a side are quick, and have no gate to pass.
    script = "".join(blocks_in(page, "sh")).replace("--fail-above 5", "--runs 2")
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, env={**os.environ, "PATH": path}, check=True)
    assert "input-bound" in [finding["id"] for finding in opscope.json("summary", "before")["findings"]]
    assert (tmp_path / "before.html").exists() and (tmp_path / "before.pftrace").exists()
