"""Hugging Face's `generate`, unmodified."""

import json
import statistics
import subprocess
import sys

import pytest
from conftest import Command

PROGRAM = """
import json, sys, threading, time, torch, traceback
from transformers import GPT2Config, GPT2LMHeadModel
from transformers.generation import BaseStreamer

torch.manual_seed(0)
def make(layers):
    shape = GPT2Config(n_layer=layers, n_embd=32, n_head=2, vocab_size=99, bos_token_id=0, eos_token_id=0)
    return GPT2LMHeadModel(shape).eval()
model, said = make(2), {}
def generate(name, rows=1, tokens=6, **options):
    options.setdefault("min_new_tokens", tokens)
    prompt = torch.arange(rows * 5).reshape(rows, 5) + 1
    said[name] = model.generate(prompt, max_new_tokens=tokens, pad_token_id=1, **options).tolist()

class Stamps(BaseStreamer):
    def __init__(self): self.times = [time.perf_counter_ns()]
    def put(self, tokens): self.times.append(time.perf_counter_ns())
    def end(self): pass

def slow_grammar(ids, scores):
    time.sleep(0.04)
    return scores

def second_row_stops(ids, scores):
    scores = scores.index_fill(1, torch.tensor([0]), -1e9)
    scores[1, 0] = 1e9 if ids.shape[1] == 7 else -1e9
    return scores

def raising(error):
    def process(ids, scores):
        if ids.shape[1] == 7: raise error
        return scores
    return [process]

generate("first")
timers = []
for _ in range(3):
    stamps = Stamps()
    generate("streamed", streamer=stamps, logits_processor=[slow_grammar])
    timers.append([stamps.times[2] - stamps.times[0], (stamps.times[-1] - stamps.times[2]) / 5])
generate("batch", rows=3, min_new_tokens=0, logits_processor=[second_row_stops])
generate("beams", rows=2, num_beams=3, attention_mask=torch.tensor([[0, 0, 1, 1, 1], [1] * 5]))
generate("samples", rows=2, do_sample=True, num_return_sequences=2)
generate("assisted", tokens=9, min_new_tokens=0, assistant_model=make(1), eos_token_id=98)
for error in (ValueError, KeyboardInterrupt):
    try: generate("", logits_processor=raising(error))
    except error as caught: files = [frame.filename for frame in traceback.extract_tb(caught.__traceback__)]
    assert len(files) > 3 and not any("opscope" in name.rpartition("site-packages")[2] for name in files)
threads = [threading.Thread(target=generate, args=(f"thread {n}", 1, 7)) for n in range(2)]
for thread in threads: thread.start()
for thread in threads: thread.join()
print(json.dumps([said, timers]))
"""


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    opscope = Command(tmp_path_factory.mktemp("generate"))
    return opscope, *json.loads(opscope.run_python(PROGRAM).stdout)


def test_each_way_of_decoding_has_its_requests_and_tokens(generated):
    opscope, said, _ = generated
    rows = opscope.rows("requests")
    assert {name: (row["state"], row["tokens"]) for name, row in rows.items()} == {
        **{f"generate {call}": ("done", 6) for call in (0, 1, 2, 3, 4.0, 4.2, 5.0, 5.1, 6.0, 6.1)},
        "generate 4.1": ("done", 3),
        "generate 7": ("done", len(said["assisted"][0]) - 5),
        "generate 8": ("failed", 2),
        "generate 9": ("cancelled", 2),
        "generate 10": ("done", 7),
        "generate 11": ("done", 7),
    }
    assert rows.pop("generate 5.0")["prompt_tokens"] == 3
    assert {row["prompt_tokens"] for row in rows.values()} == {5}


def test_a_tokens_time_is_what_a_streamer_sees(generated):
    opscope, _, timers = generated
    rows = opscope.rows("requests")
    for at, field in enumerate(("first_token_ns", "per_token_ns")):
        errors = [
            abs(rows[f"generate {call + 1}"][field] / timer[at] - 1) for call, timer in enumerate(timers)
        ]
        assert statistics.median(errors) < 0.02


def test_steps_are_prefills_and_decodes_and_a_request_has_its_lines(generated):
    opscope, _, _ = generated
    assert {row["label"] for row in opscope.json("steps", "trace")["rows"]} == {"prefill", "decode"}
    one = opscope.json("requests", "trace", "--request", "generate 2")
    assert [step["label"] for step in one["steps"]] == ["prefill"] + ["decode"] * 5
    assert one["lines"][0]["function"] == "slow_grammar" and "aten::addmm" in [
        row["name"] for row in one["ops"]
    ]
    batch = opscope.json("requests", "trace", "--request", "generate 4.0")["shared_with"]
    assert batch == [{"name": "generate 4.2", "steps": 6}, {"name": "generate 4.1", "steps": 3}]


def test_the_tokens_are_the_same_without_opscope(generated):
    plain = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=True)
    assert json.loads(plain.stdout)[0] == generated[1]


def test_a_version_that_is_not_known_runs_with_a_note(opscope, tmp_path):
    (tmp_path / "transformers/generation").mkdir(parents=True)
    (tmp_path / "transformers/__init__.py").write_text("__version__ = '9.0'")
    (tmp_path / "transformers/generation/utils.py").write_text("answer = 42")
    done = opscope.run_python("from transformers.generation import utils; print(utils.answer)")
    assert done.stdout == "42\n" and "transformers 9.0 is not being recorded" in done.stderr


def test_a_batch_a_copied_model_and_an_assisted_decoder(opscope):
    program = (
        PROGRAM.partition("class Stamps")[0]
        + """
import copy, gc
from transformers import T5Config, T5ForConditionalGeneration
torch.set_num_threads(1)
def read_prompts(ids, scores):
    time.sleep(0.03 * len(ids))
    return scores
for rows in (1,) * 8 + (4,): generate("", rows, 1, logits_processor=[read_prompts])
gc.get_objects = lambda: print("searched")
model = copy.deepcopy(model)
model.transformer.h[0].mlp(torch.ones(1, 32))
shape = T5Config(vocab_size=99, d_model=8, d_kv=4, num_layers=1, num_heads=2, decoder_start_token_id=0)
model = T5ForConditionalGeneration(shape).eval()
generate("t5", tokens=12, min_new_tokens=0, assistant_model=copy.deepcopy(model), eos_token_id=98)
print(len(said["t5"][0]) - 1)
"""
    )
    tokens = int(opscope.run_python(program).stdout)
    rows = opscope.rows("requests")
    assert rows["generate 8.0"]["slow_by"] == "batch" and rows["generate 9"]["tokens"] == tokens


def test_what_is_hooked_looks_as_it_does_without_opscope(opscope):
    program = """
import inspect, torch, traceback
from transformers import GenerationMixin, StoppingCriteriaList
mixin = GenerationMixin
for hooked in (mixin.generate, mixin._has_unfinished_sequences, StoppingCriteriaList.__call__):
    print(inspect.getfile(hooked), hooked.__code__.co_firstlineno, hooked.__qualname__, sorted(vars(hooked)))
    print(inspect.signature(hooked), inspect.getsource(hooked))
    try: hooked(None)
    except Exception: print(traceback.format_exc())
torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
Work, Future = torch.distributed.Work, torch._C.Future
for hooked in (Work.wait, Work.is_completed, Future.wait, Future.done):
    print(type(hooked), hooked.__qualname__, hooked.__module__, hooked.__doc__)
"""
    plain = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert "Traceback" in plain and opscope.run_python(program).stdout == plain


def test_dynamo_does_not_trace_the_hooks_of_a_compiled_generate(opscope):
    program = """
import torch, warnings
from transformers import GPT2Config, GPT2LMHeadModel
shape = GPT2Config(n_layer=1, n_embd=8, n_head=1, vocab_size=20, bos_token_id=0, eos_token_id=0)
generate = torch.compile(GPT2LMHeadModel(shape).eval().generate, backend="eager")
warnings.filterwarnings("error", message="Dynamo does not know")
generate(torch.ones(1, 2, dtype=torch.long), min_new_tokens=2, max_new_tokens=2, pad_token_id=0)
"""
    opscope.run_python(program)
    assert [(row["state"], row["tokens"]) for row in opscope.rows("requests").values()] == [("done", 2)]


def test_stopping_criteria_compile_into_a_full_graph(opscope):
    program = """
import torch
from transformers import GenerationMixin, MaxLengthCriteria, StoppingCriteriaList
criteria = StoppingCriteriaList([MaxLengthCriteria(3)])
ask = torch.compile(lambda ids: criteria(ids + 1, None), backend="eager", fullgraph=True)
print([ask(torch.ones(1, length, dtype=torch.long)).item() for length in (2, 3)])
"""
    assert opscope.run_python(program).stdout == "[False, True]\n"
