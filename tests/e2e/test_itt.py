"""oneDNN's primitives under PyTorch, through ITT."""

import pytest

CONVOLUTION = """
import os, torch
layer = torch.nn.Conv2d(8, 8, 3)
for _ in range(3): torch.conv2d(torch.ones(4, 8, 32, 32), layer.weight)
print(os.environ["INTEL_LIBITTNOTIFY64"])
"""


def test_a_primitive_is_recorded_once_and_not_on_each_thread(opscope):
    import torch  # here, as the Python of the other frameworks collects this file too

    if not torch.backends.mkldnn.is_available():
        pytest.skip("this PyTorch has no oneDNN")
    opscope.run_python(CONVOLUTION)
    rows = opscope.rows("ops")
    assert rows["dnnl::convolution"]["count"] == rows["aten::mkldnn_convolution"]["count"] == 3


def test_another_collector_keeps_its_place(opscope):
    done = opscope.run_python(CONVOLUTION, env={"INTEL_LIBITTNOTIFY64": "/vtune/libittnotify_collector.so"})
    assert done.stdout == "/vtune/libittnotify_collector.so\n" and "names another tool" in done.stderr
    assert "dnnl::convolution" not in opscope.rows("ops")
