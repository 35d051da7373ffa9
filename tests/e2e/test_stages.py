"""An eager runtime's tables and a compiler's phases, from the command and from the program itself."""

import csv
import io
import json
import subprocess

import pytest


@pytest.fixture
def eager(opscope, compile_program):
    program = compile_program("""
        opscope::stage_cost("before the reset", 5);
        opscope::stage_reset();
        const int64_t start_ns = opscope::stage_point("RunOp", "start");
        std::thread other([] { for (int i = 0; i < 15000; ++i) opscope::stage_cost("infer", 3); });
        for (int i = 0; i < 15000; ++i) opscope::stage_cost("infer", 1);
        other.join();
        opscope::stage_cost("convert", 2'500'000'000);
        opscope::stage_cost("negative", -1);
        opscope::launch_time("Add", start_ns, start_ns + 40);
        opscope::launch_cost("Add", 60);
        printf("%ld\\n", opscope::stage_point("RunOp", "end") - start_ns);
        if (opscope_write_table("stages", "json", "."))  return 1;
        if (opscope_write_table("stage", "csv", nullptr) != OPSCOPE_ERROR_INVALID_ARGUMENT) return 2;
        if (opscope_write_table("costs", "csv", "absent/costs.csv") != OPSCOPE_ERROR_OUTPUT) return 3;
        puts(opscope_tables_last_error());
        return opscope_write_table("costs", nullptr, nullptr);""")
    return opscope("run", "-o", "trace", "--", "sh", "-c", f"{program} && RANK=1 {program}").stdout


def test_the_three_tables_have_every_entry_and_totals(opscope, eager):
    answer = opscope.json("stages", "trace", "--rank", 0)
    costs = [(row["name"], row["count"], row["total_ns"]) for row in answer["costs"]]
    assert costs == [("convert", 1, 2_500_000_000), ("infer", 30_000, 60_000)]
    assert answer["costs_total_ns"] == 2_500_060_000
    assert [(row["name"], row["count"], row["total_ns"]) for row in answer["launches"]] == [("Add", 2, 100)]
    assert [(row["flag"], row["total_ns"]) for row in answer["points"]] == [
        ("start", 0),
        ("end", int(eager.split()[0])),
    ]
    assert answer["quality"]["skipped"] == 2
    assert "before the reset" in opscope("stages", "trace", "--ignore-resets").stdout


def test_each_launch_has_its_start_end_and_cost(opscope, eager):
    text = opscope("stages", "trace", "--table", "launches", "--each", "--format", "csv", "--rank", 0).stdout
    timed, untimed = csv.DictReader(io.StringIO(text))
    assert int(timed["end_ns"]) - int(timed["start_ns"]) == int(timed["cost_ns"]) == 40
    assert (untimed["start_ns"], untimed["cost_ns"]) == ("", "60")


def test_the_program_prints_and_saves_them_and_ranks_do_not_collide(opscope, eager, tmp_path):
    assert "2.50 s" in eager and "absent/costs.csv: cannot write" in eager and "still recording" not in eager
    for rank in (0, 1):
        [saved] = tmp_path.glob(f"stages-rank{rank}-*.json")
        assert (
            json.loads(saved.read_text())["costs"] == opscope.json("stages", "trace", "--rank", rank)["costs"]
        )


def test_phases_count_once_with_their_shares_whatever_order_ranks_register_them_in(opscope, compile_program):
    program = compile_program("""
        if (getenv("RANK")) opscope::register_kind("codegen");
        const opscope::Kind fusion = opscope::register_kind("fusion");
        const opscope::Kind codegen = opscope::register_kind("codegen");
        opscope::Scope outer{fusion, "pass"};
        { opscope::Scope inner{fusion, "pass"}; usleep(2000); inner.end(); }
        opscope::push(codegen, "emit"); usleep(1000); opscope::pop();
        opscope::push(fusion, "merge"); usleep(1000); opscope::pop();
        outer.end();
        return opscope::pop().code() == OPSCOPE_ERROR_MISMATCH ? 0 : 1;""")
    opscope("run", "-o", "trace", "--", "sh", "-c", f"{program} && RANK=1 {program}")
    answer = opscope.json("ops", "trace", "--by", "kind")
    rows = {(row["kind"], row["name"]): row for row in answer["rows"]}
    assert {key: row["count"] for key, row in rows.items()} == {
        ("fusion", "pass"): 4,
        ("fusion", "merge"): 2,
        ("codegen", "emit"): 2,
    }
    whole_ns = rows["fusion", "pass"]["total_ns"]
    assert sum(kind["self_ns"] for kind in answer["kinds"]) == whole_ns
    merge = rows["fusion", "merge"]
    assert merge["share_of_total"] == pytest.approx(merge["self_ns"] / whole_ns)
    assert merge["share_of_kind"] + rows["fusion", "pass"]["share_of_kind"] == pytest.approx(1)


def test_pushes_and_pops_stay_paired_across_a_start_and_a_stop(opscope, compile_program, tmp_path):
    program = compile_program("""
        opscope::Client client{opscope::Options{"trace"}};
        opscope::push("before");
        client.start();
        opscope::push("outer");
        client.stop();
        opscope::push("paused");
        client.start();
        opscope::pop();
        { OPSCOPE_SCOPE("inside"); }
        opscope::pop();
        return opscope::pop() && !opscope::pop() ? 0 : 1;""")
    subprocess.run([program], cwd=tmp_path, check=True)
    rows = {row["name"]: row for row in opscope.json("ops", "trace")["rows"]}
    assert set(rows) == {"outer", "inside"}
    assert rows["outer"]["total_ns"] - rows["outer"]["self_ns"] == rows["inside"]["total_ns"]
