"""llama.cpp's own programs, and one that is linked to its libraries."""

import subprocess
import sys

import pytest
from conftest import ROOT, TOOLS

pytestmark = pytest.mark.frameworks
LLAMA = TOOLS / "llama"

TWO_SEQUENCES = """
  llama_backend_init();
  llama_model* model = llama_model_load_from_file("MODEL", llama_model_default_params());
  llama_context_params options = llama_context_default_params();
  options.n_seq_max = 2, options.n_threads = options.n_threads_batch = 1, options.n_ctx = 4096;
  llama_context* context = llama_init_from_model(model, options);
  llama_batch batch = llama_batch_init(2048, 0, 1);
  int positions[2] = {};
  const auto decode = [&](int sequence, int tokens) {
    batch.n_tokens = tokens;
    for (int at = 0; at < tokens; ++at) {
      batch.token[at] = 100, batch.pos[at] = positions[sequence]++, batch.logits[at] = at + 1 == tokens;
      batch.n_seq_id[at] = 1, batch.seq_id[at][0] = sequence;
    }
    if (llama_decode(context, batch) != 0 || llama_get_logits_ith(context, -1) == nullptr) abort();
  };
  const auto prompt = [&](int sequence, int tokens) {
    llama_memory_seq_rm(llama_get_memory(context), sequence, -1, -1);
    positions[sequence] = 0;
    decode(sequence, tokens);
  };
  for (int request = 0; request < 8; ++request) {
    prompt(0, 5);
    for (int token = 1; token < 6; ++token) {
      if (request == 4 && token == 3) prompt(1, 2000);
      decode(0, 1);
    }
  }
  llama_free(context);
"""

ODD_PROMPTS = """
  llama_backend_init();
  llama_model* model = llama_model_load_from_file("MODEL", llama_model_default_params());
  llama_context_params options = llama_context_default_params();
  llama_token tokens[10] = {};
  const auto read = [&](llama_context* context, int count) {
    if (llama_decode(context, llama_batch_get_one(tokens, count)) != 0) abort();
    return context;
  };
  llama_free(read(llama_init_from_model(model, options), 2));
  llama_context* context = read(read(read(llama_init_from_model(model, options), 10), 10), 10);
  llama_get_logits(context);
  llama_free(context);
  options.embeddings = true, options.pooling_type = LLAMA_POOLING_TYPE_MEAN;
  context = read(llama_init_from_model(model, options), 7);
  llama_get_embeddings_seq(context, 0);
  llama_free(context);
"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    pytest.importorskip("gguf", reason="gguf is not installed")
    if not (LLAMA / "bin").is_dir():
        pytest.skip("llama.cpp is not installed")
    path = tmp_path_factory.mktemp("llama") / "tiny.gguf"
    subprocess.run([sys.executable, ROOT / "tests/e2e/tiny_llama.py", path], check=True)
    return path


@pytest.mark.parametrize(
    "command",
    [
        ["llama-simple", "-n", "12", "hello"],
        ["llama-completion", "-n", "12", "-p", "hello", "--temp", "0", "-t", "1"],
    ],
    ids=lambda command: command[0],
)
def test_its_programs_have_steps_tokens_and_operators(opscope, model, command):
    words = [LLAMA / "bin" / command[0], "-m", model, *command[1:]]

    def printed_by(*launcher):
        """llama-completion may exit before its logger has printed all, so a run may not count."""
        for _ in range(10):
            run = [*launcher, *words]
            done = subprocess.run(
                run,
                cwd=opscope.directory,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                check=True,
            )
            if done.stdout.endswith("\n"):
                return done.stdout
        pytest.fail("its output never came to an end")

    assert printed_by(opscope.path, "run", "--overwrite", "-o", "trace", "--") == printed_by()
    (request,) = opscope.json("requests", "trace")["rows"]
    assert (request["state"], request["tokens"], request["steps"]) == ("done", 12, 12)
    steps = opscope.json("steps", "trace")["rows"]
    assert [row["label"] for row in steps[-12:]] == ["prefill"] + ["decode"] * 11
    # Seven products in each of two layers, and the output's.
    assert opscope.rows("ops", "--steps", f"{len(steps) - 5}:")["MUL_MAT"]["count"] == 5 * 15


def build(compile_program, source, model):
    flags = (
        f"-I{LLAMA}/include",
        f"-L{LLAMA}/lib",
        f"-Wl,-rpath,{LLAMA}/lib",
        "-Wl,--no-as-needed",
        "-lllama",
    )
    return compile_program(source.replace("MODEL", str(model)), flags=flags, more_headers=["llama.h"])


def test_a_trial_a_prompt_in_chunks_and_an_embedding(opscope, model, compile_program):
    opscope("run", "-o", "trace", "--", build(compile_program, ODD_PROMPTS, model))
    rows = opscope.json("requests", "trace")["rows"]
    assert [(row["state"], row["prompt_tokens"], row["tokens"]) for row in rows] == [
        ("cancelled", 2, 0),
        ("done", 30, 1),
        ("done", 7, 0),
    ]


def test_a_long_prompt_in_another_sequence_is_the_first_finding(opscope, model, compile_program):
    opscope("run", "-o", "trace", "--", build(compile_program, TWO_SEQUENCES, model))
    assert [row["tokens"] for row in opscope.json("requests", "trace")["rows"]] == [6] * 5 + [1] + [6] * 3
    finding = opscope.json("summary", "trace")["findings"][0]
    assert finding["id"] == "slow-requests" and "other requests' prompts" in finding["message"]


def test_it_can_be_left_alone(opscope, model):
    opscope(
        "run",
        "--runtimes",
        "off",
        "-o",
        "trace",
        "--",
        LLAMA / "bin/llama-simple",
        "-m",
        model,
        "-n",
        2,
        "hi",
    )
    assert list(opscope.directory.glob("trace/*.opscope")) == []
