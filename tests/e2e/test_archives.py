"""Tar and zip files are read as the directory that they hold."""

import gzip
import io
import json
import shutil
import subprocess
import tarfile
import zipfile

import pytest
from test_nsight import training


def rank_file(rank):
    events = [
        {"ph": "X", "name": "work", "pid": rank, "tid": 1, "ts": at * 10, "dur": 5} for at in range(500)
    ]
    return json.dumps({"distributedInfo": {"rank": rank}, "traceEvents": events}).encode()


def add_member(archive, name, content=b"", **fields):
    member = tarfile.TarInfo(name)
    member.size = len(content)
    for key, value in fields.items():
        setattr(member, key, value)
    archive.addfile(member, io.BytesIO(content))


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Nothing may be left in the temporary directory, whether the command succeeds or not."""
    place = tmp_path / "scratch"
    place.mkdir()
    monkeypatch.setenv("TMPDIR", str(place))
    yield
    assert list(place.iterdir()) == []


@pytest.mark.parametrize("kind", ["tar", "gztar", "bztar", "xztar", "zip", "v7"])
def test_an_archive_gives_the_answer_of_its_directory(opscope, tmp_path, kind):
    (tmp_path / "job").mkdir()
    (tmp_path / "packed").mkdir()
    for rank in range(2):
        (tmp_path / f"job/größe{rank}.json").write_bytes(rank_file(rank))
    if kind == "v7":
        archive = tmp_path / "packed/job"
        subprocess.run(["tar", "--format=v7", "-cf", archive, "job"], cwd=tmp_path, check=True)
    else:
        archive = shutil.make_archive(tmp_path / "packed/job", kind, tmp_path, "job")
    expected = opscope.json("ops", "job")
    assert expected["rows"][0]["count"] == 1000
    assert opscope.json("ops", archive, env={"LC_ALL": "C"}) == opscope.json("ops", "packed") == expected
    shutil.copy(archive, tmp_path / "job")
    beside = opscope.json("ops", "job")
    assert beside["rows"] == expected["rows"] and "was not opened" in beside["quality"]["notes"][-1]


def test_a_database_in_an_archive_is_read_in_pieces(opscope, tmp_path):
    training(steps=30).write(tmp_path / "job/run.sqlite")
    shutil.make_archive(tmp_path / "job", "gztar", tmp_path, "job")
    assert opscope.json("tasks", "job.tar.gz", env={"OPSCOPE_PIECE_EVENTS": "50"}) == opscope.json(
        "tasks", "job"
    )


def test_no_member_is_written_outside(opscope, tmp_path):
    with tarfile.open(tmp_path / "job.tar", "w") as archive:
        add_member(archive, "link", type=tarfile.SYMTYPE, linkname=str(tmp_path))
        add_member(archive, "link/through", b"x")
        add_member(archive, "../../../../up", b"x")
        add_member(archive, str(tmp_path / "absolute.json"), rank_file(0))
    answer = opscope.json("ops", "job.tar")
    assert answer["rows"][0]["count"] == 500
    assert answer["quality"]["notes"][0].startswith("job.tar: 2 of its members were left out")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["job.tar", "scratch"]


def test_one_that_inflates_too_far_is_refused(opscope, tmp_path):
    member = tarfile.TarInfo("zeros")
    member.size = 1 << 30
    (tmp_path / "bomb.tgz").write_bytes(gzip.compress(member.tobuf()) + gzip.compress(bytes(1 << 24)) * 64)
    assert "bomb.tgz: it inflates to more than 500 times" in opscope("ops", "bomb.tgz", status=2).stderr


def test_a_cut_archive_gives_what_is_before_the_cut(opscope, tmp_path):
    with tarfile.open(tmp_path / "job.tar", "w") as archive:
        for rank in range(2):
            add_member(archive, f"{rank}.json", rank_file(rank))
    whole = (tmp_path / "job.tar").read_bytes()
    (tmp_path / "job.tar").write_bytes(whole[: len(rank_file(0)) * 3 // 2])
    answer = opscope.json("ops", "job.tar")
    assert 500 < answer["rows"][0]["count"] < 1000 and not answer["quality"]["complete"]
    assert all(note.startswith("job.tar") for note in answer["quality"]["notes"])


def test_one_without_a_trace_and_one_of_another_kind(opscope, tmp_path):
    with zipfile.ZipFile(tmp_path / "notes.zip", "w") as archive:
        archive.writestr("notes.txt", "nothing")
    assert "notes.zip: no file in it is a trace" in opscope("ops", "notes.zip", status=2).stderr
    (tmp_path / "job.7z").write_bytes(b"7z\xbc\xaf\x27\x1c")
    assert "not tar or zip; unpack it" in opscope("ops", "job.7z", status=2).stderr
