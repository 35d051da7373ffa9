"""The steps and layers of real training loops. One process records them all, as PyTorch is slow to import."""

LOOPS = """
import copy, opscope, torch
from torch import nn
from torch.utils.checkpoint import checkpoint
x = torch.ones(2, 4)
def new():
    model = nn.Sequential(*[nn.Linear(4, 4) for _ in range(10)])
    return model, torch.optim.SGD(model.parameters(), 0.01)

def scaler():
    model, optimizer = new()
    scaler = torch.amp.GradScaler("cpu")
    for step in range(6):
        optimizer.zero_grad()
        scaler.scale(model(x).sum() * (float("inf") if step in (0, 3, 4) else 1e-3)).backward()
        scaler.step(optimizer); scaler.update()

def in_backward(run=lambda model: model(x)):
    model, _ = new()
    optimizers = {parameter: torch.optim.SGD([parameter], 0.01) for parameter in model.parameters()}
    for parameter in optimizers: parameter.register_post_accumulate_grad_hook(lambda p: optimizers[p].step())
    for _ in range(6): run(model).sum().backward()

def in_checkpoints():
    in_backward(lambda model: checkpoint(model[9], model[0](x), use_reentrant=True))

def one_for_each_parameter():
    model, _ = new()
    optimizers = [torch.optim.SGD([parameter], 0.01) for parameter in model.parameters()]
    for _ in range(6):
        model(x).sum().backward()
        for optimizer in optimizers: optimizer.step()

def critic_last():
    (_, generator), (_, critic) = new(), new()
    for _ in range(6):
        generator.step()
        for _ in range(3): critic.step()

def compiled():
    model, optimizer = new()
    step = torch.compile(optimizer.step, backend="eager")
    for _ in range(6): model(x).sum().backward(); step()

def evaluation():
    (model, optimizer), (teacher, _) = new(), new()
    for _ in range(2):
        for _ in range(3):
            with torch.no_grad(): teacher(x)
            for _ in range(2): model(x).sum().backward()
            optimizer.step()
        model.eval()
        with torch.no_grad():
            for _ in range(5): model(x)
        model.train()

def closures():
    model, optimizer = new()
    for _ in range(2):
        with torch.no_grad(): model(x)
        for _ in range(3): optimizer.step(lambda: model(x).sum().backward())

class Gan(nn.Module):
    def __init__(self):
        super().__init__()
        self.parts = nn.ModuleDict({"critic": nn.Linear(4, 4)})

def never_called():
    gan = copy.deepcopy(Gan())
    for _ in range(6):
        with torch.no_grad(): gan.parts["critic"](x)

for loop in (scaler, in_backward, in_checkpoints, one_for_each_parameter, critic_last, compiled, evaluation,
             closures, never_called):
    with opscope.record(loop.__name__): loop()
    print(loop.__name__)
with opscope.record("light", detail_every=2): evaluation()

(model, optimizer), transform = new(), nn.Flatten()
for name, update in (("silent", lambda: (model(x).sum().backward(), optimizer.step())),
                     ("silent_closure", lambda: optimizer.step(lambda: model(x).sum().backward()))):
    with opscope.record(name, detail_every=1000):
        with torch.no_grad(): model(x)  # a baseline
        for _ in range(3):
            for _ in range(30): update()
            with opscope.scope("evaluate"):
                transform(x)
                with torch.no_grad(): model(x), model(x)
"""


def test_steps_and_layers_of_real_loops(opscope, run_with_package):
    loops = run_with_package(LOOPS).split()
    counts = {loop: len(opscope.json("steps", loop)["rows"]) for loop in loops}
    # Until the generator comes again, nothing shows that the critic's updates are of one iteration.
    assert len(loops) == 9 and counts == dict.fromkeys(loops, 6) | {"critic_last": 8}
    calls = [
        opscope.rows("ops", "--steps", step, trace="evaluation")["aten::addmm"]["count"] for step in range(6)
    ]
    assert calls == [30] * 6
    assert opscope.rows("ops", "--steps", 3, trace="closures")["aten::addmm"]["count"] == 10
    for step in 1, 3, 5:
        assert opscope.rows("ops", "--steps", step, trace="light")["aten::addmm"]["count"] == 30
    for trace in "silent", "silent_closure":
        assert len(opscope.json("steps", trace)["rows"]) == 90
        assert "evaluate" in opscope.rows("ops", trace=trace)
        assert "evaluate" not in opscope.rows("ops", "--steps", 30, trace=trace), trace
    assert "Gan.parts.critic" in opscope.rows("ops", "--by", "module", trace="never_called")


def test_each_replay_of_a_graph_that_has_an_update_is_a_step(opscope):
    opscope.run_python("""
import torch
# A build for the CPU has the class, and its native base does nothing but raise.
base = torch.cuda.CUDAGraph.__base__
base.__new__ = lambda cls, *_: object.__new__(cls)
for name in "__init__", "capture_begin", "capture_end", "replay":
    setattr(base, name, lambda *_, **__: None)
model = torch.nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters())
def twice(): optimizer.step(), optimizer.step()
class Unhashable(torch.cuda.CUDAGraph): __hash__ = None
forward, whole = Unhashable(), torch.cuda.CUDAGraph()
for graph, work in (forward, lambda: model(torch.ones(4))), (whole, twice):
    graph.capture_begin(); work(); graph.capture_end()
for _ in range(7):
    forward.replay(); whole.replay()
""")
    assert len(opscope.json("steps", "trace")["rows"]) == 2 + 7


def test_the_interpreters_last_collection_is_not_recorded(opscope):
    opscope.run_python("import gc\ngc.set_threshold(0)\nimport torch\ngc.collect(0)")
    rows = opscope.rows("ops")
    assert "garbage collection, generation 0" in rows
    assert "garbage collection, generation 2" not in rows


EPOCHS = """
import opscope, time, torch
from torch import nn
x = torch.ones(2, 4)
model = nn.Sequential(nn.Linear(4, 4))
optimizer = torch.optim.SGD(model.parameters(), 0.01)

def epochs(name, evaluate, before=lambda: None, batches=3, accumulated=1):
    with opscope.record(name):
        for _ in range(3):
            for batch in range(1, batches + 1):
                before()
                model(x).sum().backward()
                if batch % accumulated == 0: optimizer.step()
            model.train(False)
            evaluate()
            x.sort()  # a metric
            model.train()

def infer():
    with torch.no_grad(): model(x)

def act():
    model[0].eval(); infer(); model[0].train()

epochs("metric", infer)
epochs("gradients", lambda: model(x))
epochs("unseen", lambda: model[0].forward(x))
epochs("agent", infer, before=act)
epochs("leftover", infer, batches=7, accumulated=2)

other = torch.optim.SGD(nn.Linear(4, 4).parameters(), 0.01)
with opscope.record("phases"):
    for one in optimizer, other, optimizer, other:
        for _ in range(20): one.step()
with opscope.record("seldom"):
    for step in range(60):
        optimizer.step()
        if step % 20 == 19: other.step()

class Whole(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.GELU(), nn.Linear(4, 4)

with opscope.record("folds"):
    for _ in range(12):
        whole = Whole()
        whole.second(whole.first(x))

with opscope.record("epochs_from_0"):
    for _ in range(4):
        for index in range(10):
            with opscope.step(index): pass
        time.sleep(0.1)
with opscope.record("in_strides"):
    for index in range(0, 320, 8):
        with opscope.step(index): pass
        time.sleep(0.01)
"""


def test_epochs_phases_and_folds(opscope, run_with_package):
    run_with_package(EPOCHS)
    for loop, calls in {"metric": 1, "gradients": 1, "unseen": 1, "agent": 2, "leftover": 2}.items():
        assert len(opscope.json("steps", loop)["rows"]) == 9, loop
        for step in 2, 3, 6:
            rows = opscope.rows("ops", "--steps", step, trace=loop)
            assert rows["aten::addmm"]["count"] == calls and "aten::sort" not in rows, (loop, step)
    # The first update of the seldom one is a step, as nothing shows yet that it is no new phase.
    assert [len(opscope.json("steps", loop)["rows"]) for loop in ("phases", "seldom")] == [80, 61]
    layers = opscope.rows("ops", "--by", "module", trace="folds")
    assert all(name.startswith("Whole") for name in layers)
    assert sum(row["count"] for name, row in layers.items() if name.endswith((".first", ".second"))) == 24
    for loop, least_ms in ("epochs_from_0", 7), ("in_strides", 9):
        assert opscope.json("diff", loop, loop)["base"]["mean_ns"] > least_ms * 1e6, loop


WITHOUT_EVAL = """
import opscope, threading, time, torch
from concurrent.futures import ThreadPoolExecutor
from torch import nn
x = torch.ones(2, 4)
model, other = nn.Sequential(nn.Linear(4, 4)), nn.Sequential(nn.Linear(4, 4, bias=False))
optimizer = torch.optim.SGD(model.parameters(), 0.01)

def infer(calls=1):
    with torch.no_grad():
        for _ in range(calls): model(x)

def elsewhere():
    thread = threading.Thread(target=other, args=[x])
    thread.start(), thread.join()

def epochs(name, before, after=lambda: None, evaluated=9, **options):
    with opscope.record(name, **options):
        for step in range(21):
            if step % 7 == 0 and step > 0:
                with opscope.scope("evaluate"): pass
                infer(evaluated)
            before(step)
            model(x).sum().backward()
            optimizer.step()
            after()

for mode, options in ("all", {}), ("light", {"detail_every": 100}):
    epochs(f"gan_{mode}", lambda step: infer(), **options)
    epochs(f"two_batches_{mode}", lambda step: infer(), evaluated=2, **options)
    epochs(f"background_{mode}", lambda step: None, elsewhere, **options)
epochs("episodes", lambda step: infer(8 + step // 10), evaluated=0)
epochs("now_and_then", lambda step: infer(step in (1, 2, 5, 10)), evaluated=0)
epochs("twice_at_first", lambda step: infer(9 * (step in (1, 2))))

pool = ThreadPoolExecutor(1)
with opscope.record("updated_elsewhere"):
    for step in range(9):
        infer(9 * (step == 6))
        model(x).sum().backward()
        pool.submit(optimizer.step).result()
with opscope.record("rollouts"):
    for step in range(21):
        for _ in range(40 if step % 7 == 6 else 1): infer(), time.sleep(0.005)
        model(x).sum().backward()
        optimizer.step()
"""


def test_evaluation_without_eval_is_told_from_a_gans_calls_and_a_background_threads(
    opscope, run_with_package
):
    run_with_package(WITHOUT_EVAL)
    for loop, calls in {"gan": 2, "two_batches": 2, "background": 1}.items():
        for step in 7, 14:
            assert opscope.rows("ops", "--steps", step, trace=f"{loop}_all")["aten::addmm"]["count"] == calls
        assert opscope.rows("ops", trace=f"{loop}_light")["evaluate"]["count"] == 2
        assert "evaluate" not in opscope.rows("ops", "--steps", "1:21", trace=f"{loop}_light"), loop
    assert opscope.rows("ops", "--steps", 10, trace="episodes")["aten::addmm"]["count"] == 10
    assert opscope.rows("ops", "--steps", 10, trace="now_and_then")["aten::addmm"]["count"] == 2
    assert opscope.rows("ops", "--steps", 6, trace="updated_elsewhere")["aten::addmm"]["count"] == 1
    assert "of the time lies between these steps" in opscope("summary", "rollouts").stdout
    assert opscope.rows("ops", "--steps", 14, trace="twice_at_first")["aten::addmm"]["count"] == 1
