"""The wheel as a new user has it: built from a git URL, installed outside the checkout, and run on real
models.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest
from conftest import ROOT

pytestmark = pytest.mark.wheel


def call(*command, **options):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=1800, check=False, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """An environment that sees this one's PyTorch.

    The repository that it was built from is gone afterwards.
    """
    place = tmp_path_factory.mktemp("wheel")
    source = place / "source"
    for name in call("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, source / name)
    for words in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-m", "All"],
    ):
        call("git", *words, cwd=source)
    # Under the name by which CMake found it, the compiler's cache has most of the work already.
    compiler = {"CXX": "c++", **os.environ}
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", place, f"git+file://{source}", env=compiler)
    shutil.rmtree(source)
    call(sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", place / "venv")
    sites = os.pathsep.join(path for path in sys.path if path.endswith("site-packages"))
    next(place.glob("venv/lib/*/site-packages")).joinpath("outer.pth").write_text(
        sites.replace(os.pathsep, "\n")
    )
    call(place / "venv/bin/python", "-m", "pip", "install", "--no-index", *place.glob("*.whl"))
    return place


@pytest.fixture
def use(installed, tmp_path):
    def run(program, *arguments):
        return call(installed / "venv/bin" / program, *arguments, cwd=tmp_path)

    return run


def test_it_has_all_its_parts_and_needs_only_the_c_and_cpp_runtimes(installed, use):
    names = zipfile.ZipFile(next(installed.glob("*.whl"))).namelist()
    assert {"opscope/py.typed", "opscope/_recorder.pyi", "opscope/lib/opscope/libopscope_opencl.so"} <= set(
        names
    )
    package = next(installed.glob("venv/lib/*/site-packages/opscope"))
    for binary in (
        package / "bin/opscope",
        *package.glob("*.so"),
        *package.glob("lib/opscope/libopscope_*.so"),
    ):
        outside = [
            name
            for name, path in re.findall(r"(\S+) => (\S+)", call("ldd", binary))
            if not path.startswith(str(package))
        ]
        assert all(re.match(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so", name) for name in outside), (
            binary,
            outside,
        )
    checks = {row["name"]: row for row in json.loads(use("opscope", "doctor", "--format", "json"))["rows"]}
    assert checks["opencl"]["ok"] and str(installed) in checks["pytorch"]["finding"]


def test_resnet_training(use):
    script = """
import opscope, timm, torch
model = timm.create_model("resnet18", num_classes=10)
optimizer = torch.optim.SGD(model.parameters(), momentum=0.9)
kept = []
model.layer3[1].conv2.register_forward_hook(lambda layer, inputs, output: kept.append(output.detach()))
data = torch.utils.data.TensorDataset(torch.randn(48, 3, 64, 64), torch.randint(10, (48,)))
with opscope.record("trace", memory=True):
    for images, labels in torch.utils.data.DataLoader(data, batch_size=8, num_workers=1):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
"""
    use("python", "-c", script)
    steps = json.loads(use("opscope", "steps", "trace", "--format", "json"))
    assert len(steps["rows"]) == 6 and steps["quality"]["complete"]
    assert all(row["forward_backward_ns"] > row["duration_ns"] / 2 for row in steps["rows"][1:])
    layers = json.loads(use("opscope", "ops", "trace", "--by", "module", "--format", "json"))
    assert layers["layer_operator_ns"] >= 0.95 * layers["operator_ns"] > 0
    convolutions = [row for row in layers["rows"] if row["type"] == "Conv2d"]
    assert len(convolutions) == 20 and all(
        row["count"] == 6 and row["backward_ns"] > 0 and row["flops"] > 0 for row in convolutions
    )
    [memory] = json.loads(use("opscope", "memory", "trace", "--format", "json"))["rows"]
    assert [(row["layer"], row["bytes_per_step"]) for row in memory["growing"]] == [
        ("ResNet.layer3.1.conv2", 8 * 256 * 4 * 4 * 4)
    ]


def test_gpt2_generation(use):
    """GPT-2's own architecture and size.

    Its trained weights would change nothing here, and need a network.
    """
    script = """
import torch, transformers
model = transformers.GPT2LMHeadModel(transformers.GPT2Config()).eval()
model.generate(torch.arange(12)[None], max_new_tokens=8, min_new_tokens=8, do_sample=False, pad_token_id=0)
"""
    use("opscope", "run", "-o", "trace", "--", sys.executable, "-c", script)
    reading = (
        "import json, opscope; trace = opscope.open('trace'); "
        "print(json.dumps([trace.steps(), trace.ops('module')]))"
    )
    steps, layers = json.loads(use("python", "-c", reading))
    assert [(row["label"], row["warmup"]) for row in steps["rows"]] == [
        ("decode" if at else "prefill", at < 2) for at in range(8)
    ]
    assert layers["layer_operator_ns"] >= 0.95 * layers["operator_ns"] > 0
    rows = {row["name"]: row for row in layers["rows"]}
    assert [rows[f"GPT2LMHeadModel.transformer.h.{at}.attn"]["count"] for at in range(12)] == [8] * 12


def test_a_source_build_names_the_package_that_it_lacks(tmp_path):
    hidden = ["-DCMAKE_IGNORE_PATH=/usr/include", "-DCMAKE_IGNORE_PREFIX_PATH=/usr"]
    done = subprocess.run(
        ["cmake", "-S", ROOT, "-B", tmp_path, *hidden], capture_output=True, text=True, check=False
    )
    assert done.returncode != 0 and re.search(r"Install\s+libzstd-dev", done.stderr)
