"""`roofline`, and the findings about kernels."""

import ast
import csv
import json

import pytest
from made_run import MS, MadeRun

H100 = "NVIDIA H100 80GB HBM3"
ELEMENTWISE = "void at::native::vectorized_elementwise_kernel<4, at::native::MulFunctor<float> >(int)"


def operator(run, name, dimensions, kernel, duration, element="c10::BFloat16", concrete=()):
    inputs = {
        "Input Dims": dimensions,
        "Input type": [element] * len(dimensions),
        "Concrete Inputs": list(concrete),
    }
    with run.scope(name, "cpu_op", **inputs):
        run.launch(kernel, duration)


def write(opscope, step, device=H100):
    run = MadeRun()
    for index in range(4):
        with run.step(index):
            step(run)
            run.synchronize()
    path = opscope.directory / "trace.json"
    run.write(path)
    path.write_text(
        json.dumps({**json.loads(path.read_text()), "deviceProperties": [{"id": 0, "name": device}]})
    )
    return path


def product(duration, size=8192, **options):
    return lambda run: operator(run, "aten::mm", [[8192, 8192], [8192, size]], "gemm", duration, **options)


def findings(opscope, trace):
    return {finding["id"]: finding for finding in opscope.json("summary", trace)["findings"]}


def test_rows_have_their_bound_and_share_and_the_step_its_mfu(opscope):
    def step(run):
        product(2 * MS)(run)
        operator(run, "aten::add", [[8192, 8192], [8192]], "add", 100)
        operator(run, "aten::unknown", [[8]], "other", 900)

    answer = opscope.json("roofline", write(opscope, step))
    mm, add = answer["rows"]
    assert (mm["count"], mm["flops"], mm["bytes"], mm["bound"]) == (
        4,
        4 * 2 * 8192**3,
        4 * 6 * 8192**2,
        "compute",
    )
    assert mm["share_of_peak"] == pytest.approx(2 * 8192**3 / 2e-3 / 989.4e12)
    assert (add["bytes"], add["bound"]) == (4 * 2 * (2 * 8192**2 + 8192), "memory")
    assert add["share_of_peak"] == pytest.approx(add["bytes"] / 400e-6 / 3.35e12)
    assert answer["mfu"] == pytest.approx(mm["share_of_peak"] * 2000 / 3007)
    assert answer["unmodelled_share"] == pytest.approx(0.3)


def test_under_autocast_a_product_has_the_type_that_it_ran_in_and_not_its_casts_time(opscope):
    def step(run):
        inputs = {"Input Dims": [[8192, 8192]] * 2, "Input type": ["float"] * 2}
        with run.scope("aten::mm", "cpu_op", **inputs):
            operator(run, "aten::copy_", [[8192, 8192]] * 2, ELEMENTWISE, 1 * MS)
            product(2 * MS)(run)

    rows = opscope.rows("roofline", trace=write(opscope, step))
    assert rows["aten::mm"]["element_type"] == "bfloat16"
    assert rows["aten::mm"]["time_ns"] == 2 * rows["aten::copy_"]["time_ns"]


def test_an_unknown_device_gets_no_peak_unless_one_is_given(opscope):
    trace = write(opscope, product(2 * MS), device="Acme 9000")
    answer = opscope.json("roofline", trace)
    assert answer["rows"][0]["flops"] == 4 * 2 * 8192**3
    assert (answer["rows"][0]["bound"], answer["rows"][0]["share_of_peak"], answer["mfu"]) == (
        None,
        None,
        None,
    )
    assert "No peaks are known for Acme 9000" in answer["message"]
    [row] = opscope.json("roofline", "--peak", "bf16=1.1P,memory=2T", trace)["rows"]
    assert row["share_of_peak"] == pytest.approx(2 * 8192**3 / 2e-3 / 1.1e15)
    for word in ("bf16", "bf16=fast", "bf16=-1", "bf17=1T"):
        assert "--peak" in opscope("roofline", trace, "--peak", word, status=2).stderr


def test_a_trace_without_shapes_says_how_to_record_them(opscope):
    trace = write(opscope, lambda run: run.device_op("aten::mm", "gemm", MS))
    assert "record_shapes=True" in opscope("roofline", trace).stdout


def test_recorded_work_equals_pytorchs_own_count_and_this_cpu_is_measured(opscope):
    script = """
import torch
from torch.utils.flop_counter import sdpa_backward_flop_count, sdpa_flop_count
query = torch.randn(2, 8, 128, 32, requires_grad=True)
key = torch.randn(2, 2, 128, 32, requires_grad=True)
attend = torch.nn.functional.scaled_dot_product_attention
attend(query, key, key, is_causal=True, enable_gqa=True).sum().backward()
print(sdpa_flop_count(*[query.shape] * 3), sdpa_backward_flop_count(*[query.shape] * 4))
torch.ones(512, 512) @ torch.ones(512, 512)
torch.conv2d(torch.ones(4, 6, 17, 17), torch.ones(8, 3, 3, 3), stride=2, groups=2)
"""
    forward, backward = map(int, opscope.run_python(script).stdout.split())
    answer = opscope.json("roofline", "trace")
    rows = {row["name"].removeprefix("aten::"): row for row in answer["rows"]}
    attention = rows["_scaled_dot_product_flash_attention_for_cpu"]
    assert (attention["flops"], attention["bytes"]) == (forward / 2, 4 * 2 * (8 + 2 + 2 + 8) * 128 * 32)
    assert rows["_scaled_dot_product_flash_attention_for_cpu_backward"]["flops"] == backward / 2
    assert (rows["convolution"]["flops"], rows["convolution"]["bytes"]) == (
        2 * 4 * 8 * 8 * 8 * 27,
        4 * (4 * 6 * 17 * 17 + 8 * 27 + 4 * 8 * 8 * 8),
    )
    assert "a measurement of this machine" in answer["peak_source"] and rows["mm"]["bound"] == "compute"


def test_flops_and_bytes_equal_tracelens(opscope, shared_traces):
    folders = sorted((shared_traces.parent / "more-traces/roofline").iterdir())
    checked = 0
    for folder in folders:
        ours = opscope.json("roofline", next(shared_traces.glob(f"*/{folder.name}")))["rows"]
        for table in folder.glob("*.csv"):
            for theirs in csv.DictReader(table.read_text().splitlines()):
                # TraceLens lists a norm twice, and we only under the operator that does the work.
                if theirs["name"] in ("aten::layer_norm", "aten::batch_norm"):
                    continue
                # Nor is a copy on the host, which has no kernel, any work of the device's.
                if not theirs["trunc_kernel_details"]:
                    continue
                first = str(ast.literal_eval(theirs["Input Dims_first"])[0]).replace(" ", "")
                figures = [
                    (row["flops"] / row["count"], row["bytes"] / row["count"])
                    for row in ours
                    if row["name"] == theirs["name"] and first in row["shape"]
                ]
                right = float(theirs["GFLOPS_first"]) * 1e9, float(theirs["Data Moved (MB)_first"]) * 2**20
                # It counts a gradient that the first layer is not asked for.
                if theirs["Concrete Inputs_first"].endswith("'[False, True, False]']"):
                    right = right[0] / 2, right[1] / 2
                # It also counts a plain number, which a kernel is handed and does not read.
                assert pytest.approx(right, abs=8.5) in figures, (folder.name, theirs["name"], first)
                checked += 1
    assert checked > 100


def test_runs_of_small_kernels_are_a_finding_with_their_source_and_gain(opscope):
    def step(small):
        def work(run):
            product(2 * MS)(run)
            with run.scope("/work/model.py(12): rms_norm", "python_function"):
                for _ in range(small):
                    operator(run, "aten::mul", [[8192, 8192]], ELEMENTWISE, 200)

        return work

    finding = findings(opscope, write(opscope, step(6)))["unfused"]
    assert (finding["source"]["function"], finding["source"]["line"]) == ("rms_norm", 12)
    assert (finding["cost_ns"] / 4, finding["gain_ns"]) == pytest.approx((800_000, 800_000), abs=10)
    assert not findings(opscope, write(opscope, step(2)))


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (product(22 * MS, element="float"), "full float32"),
        (product(7 * MS, size=8191), "no multiple of 16 bytes"),
        (product(7 * MS), "the device's peak is 989 TFLOP/s."),
    ],
)
def test_a_product_far_below_the_peak_is_a_finding_with_its_cause(opscope, step, cause):
    finding = findings(opscope, write(opscope, step))["slow-product"]
    assert cause in finding["evidence"]
    assert finding["gain_ns"] == pytest.approx(finding["cost_ns"] / 4, rel=1e-4)
    assert not findings(opscope, write(opscope, step, device="Acme 9000"))


def test_products_that_run_well_are_no_finding(opscope):
    def in_tf32(run):
        operator(run, "aten::mm", [[8192, 8192]] * 2, "sm90_xmma_gemm_f32f32_tf32f32_f32", 3 * MS, "float")

    for step in (product(2 * MS), product(2 * MS, size=8191), in_tf32):
        assert not findings(opscope, write(opscope, step))
    assert opscope.json("roofline", "trace.json")["rows"][0]["element_type"] == "tf32"
