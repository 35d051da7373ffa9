"""Finds a program's steps: by its optimizers, or, where it has none, by its outermost layers."""

from __future__ import annotations

import ctypes
import os
import weakref
from threading import get_ident
from types import ModuleType
from typing import Any

from . import implied, recorder
from .inference import Call, Inference
from .layer_names import Layer
from .modes import watch_modes
from .updates import optimizer_classes, watch_updates

# As in named_range.hpp.
_GOES_ON, _ENDS, _EXTENDS_THE_LAST = range(3)
# The most steps that one optimizer may take within one iteration, as a critic does in a WGAN.
_MOST_IN_AN_ITERATION = 16
# In place of a step's handle: the call evaluates the model between two steps.
_EVALUATION = 2**64 - 1


class _State(ctypes.Structure):
    """As in layer_calls.cpp. Light steps pass over the layers while the first two hold."""

    _fields_ = (
        ("are_known", ctypes.c_bool),
        ("is_training", ctypes.c_bool),
        ("has_calls", ctypes.c_bool),
        ("updater", ctypes.c_ulong),
    )


def _end_step(ending: int) -> None:
    if ending == _ENDS:
        recorder.library().opscope_step_mark()
    elif ending == _EXTENDS_THE_LAST:
        recorder.library().opscope_step_extend()


class Steps:
    """With several optimizers, the one that joined the first iterations last ends each step."""

    def __init__(self, torch: ModuleType, library: ctypes.CDLL) -> None:
        self._torch, self._open_updates = torch, library.opscope_torch_open_optimizer_steps
        self.state = _State()
        self.restart()
        os.register_at_fork(after_in_child=self._unsettle)

        def on_reported(optimizer: Any) -> None:
            settled = self._settled
            if settled is not None and settled() is optimizer and self.state.updater == get_ident():
                self.state.is_training = False
            # An update ends the step, unless another ending is planned.
            elif self._open_updates() == 1 and (ending := self._on_update(optimizer)) != _ENDS:
                library.opscope_torch_plan_step_ending(ending)

        def on_unreported(optimizer: Any) -> None:
            if library.opscope_torch_open_optimizer_steps() == 0:
                _end_step(self._on_update(optimizer))

        watch_updates(torch, on_reported, on_unreported)
        watch_modes(torch, self._on_eval, self._on_train)

    def restart(self) -> None:
        """For each recording."""
        implied.restart()
        self._seen: dict[int, weakref.ref[Any]] = {}
        self._closer: weakref.ref[Any] | None = None
        self._since_closer: dict[int, int] = {}  # how often each of the others has stepped
        self._repeats = self._usual_repeats = 0  # of the closer, with no other between
        self._ended = 0
        self._soloists: set[int] = set()  # former closers, which had ended many steps alone
        # The optimizers that step inside each running backward pass, and inside those of the last step.
        self._in_backward: dict[int, set[int]] = {}
        self._in_last_backward: set[int] = set()
        self._inference = Inference()
        # Of this step and the last, the modules that eval() and then train() were called on.
        self._switched: set[int] = set()
        self._were_switched: set[int] = set()
        self._in_eval: set[int] = set()  # since the last update
        self.state.is_training = self.state.has_calls = False
        self.state.updater = 0
        self._learners: set[int] = set()  # the threads that have called a layer with gradients
        # The process and thread of the last update, and of the last step's first call with gradients.
        self._updater = self._trainer = (0, 0)
        self._program_marks = False
        self.state.are_known = False  # so that no layer's call is a step
        # The optimizer whose next update is an ordinary end of a step, and changes nothing here.
        self._settled: weakref.ref[Any] | None = None

    def _unsettle(self) -> None:
        self._settled = None

    def hand_over(self) -> bool:
        """The program marks its own steps from now on.

        Gives whether this is news, after an optimizer's mark.
        """
        was_ours, self._program_marks = not self._program_marks, True
        self.state.are_known = self.state.is_training = True
        self._settled = None
        return was_ours and self._ended > 0

    def _on_eval(self, module: Any) -> None:
        self._settled = None
        if module.training:
            self._in_eval.add(id(module))

    def _on_train(self, module: Any) -> None:
        """All since eval() was evaluation, unless each step does the same, as an agent does to act."""
        key = id(module)
        if key not in self._in_eval:
            return
        self._in_eval.discard(key)
        self._switched.add(key)
        if key in self._were_switched or self._program_marks or self._open_updates() > 0:
            return
        if self.state.are_known and self._is_steps_thread():
            recorder.library().opscope_step_restart()

    def _on_update(self, optimizer: Any) -> int:
        """Optimizers that step inside a backward pass count as one, which steps at the end of the pass."""
        task = self._torch._C._current_graph_task_id()
        self._in_eval.clear()
        self._settled = None
        # Another thread may run the update, as autograd's does on a GPU.
        is_trainer = task == -1 and (not self._learners or get_ident() in self._learners)
        self.state.updater = get_ident() if is_trainer else 0
        if task == -1:
            self._updater = (os.getpid(), get_ident())
            return self._ending(optimizer)
        if task not in self._in_backward:
            self._in_backward[task] = set()
            engine = self._torch.autograd.Variable._execution_engine
            engine.queue_callback(lambda: self._after_backward(task))
        self._in_backward[task].add(id(optimizer))
        return _GOES_ON

    def _after_backward(self, task: int) -> None:
        """An iteration may have several passes, as with checkpoints. It has each optimizer once."""
        stepped = self._in_backward.pop(task, set())
        if not self._in_last_backward or stepped & self._in_last_backward:
            self._in_last_backward = stepped
            _end_step(self._ending(self))
            return
        self._in_last_backward |= stepped
        if not self._program_marks and self._closer is not None and self._closer() is self:
            _end_step(_EXTENDS_THE_LAST)

    def _ending(self, optimizer: Any) -> int:
        if self._program_marks:
            return _GOES_ON
        closer = self._closer() if self._closer else None
        key = id(optimizer)
        known = self._seen.get(key)
        is_new = known is None or known() is not optimizer
        if is_new:
            self._seen = {other: seen for other, seen in self._seen.items() if seen() is not None}
            self._seen[key] = weakref.ref(optimizer)
            self._soloists &= self._seen.keys() - {key}
        elif key in self._soloists:
            # It goes on where another phase, or an optimizer that seldom steps, came between.
            self._soloists.discard(key)
        elif closer is not None and closer is not optimizer:
            if not self._since_closer:
                self._usual_repeats = self._repeats if self._repeats < _MOST_IN_AN_ITERATION else 0
            self._since_closer[key] = self._since_closer.get(key, 0) + 1
            if self._since_closer[key] <= _MOST_IN_AN_ITERATION:
                return _GOES_ON
        if closer is not optimizer:
            self._usual_repeats = 0
            if closer is not None and self._repeats >= _MOST_IN_AN_ITERATION and not self._since_closer:
                self._soloists.add(id(closer))
        follows_closer = closer is not None and not self._since_closer
        self._repeats = self._repeats + 1 if follows_closer and closer is optimizer else 0
        is_joining = is_new and follows_closer and self._ended <= _MOST_IN_AN_ITERATION
        self._closer, self._since_closer = self._seen[key], {}
        self.state.are_known = True
        if is_joining or 0 < self._repeats <= self._usual_repeats:
            self._inference.extend_step()
            self.state.is_training = False
            return _EXTENDS_THE_LAST
        self._ended += 1
        if self._repeats > _MOST_IN_AN_ITERATION and self._inference.is_idle() and not self._switched:
            self._settled = self._closer
        self._inference.end_step(saw_layers=self.state.has_calls, is_first=self._ended == 1)
        self.state.is_training = self.state.has_calls = False
        self._were_switched, self._switched = self._switched, set()
        return _ENDS

    def _evaluates(self, layer: Layer) -> bool:
        if self.state.updater not in (0, get_ident()):
            return False
        self.state.has_calls = True
        has_gradients = self._torch.is_grad_enabled()
        if has_gradients:
            self._learners.add(get_ident())
            if not self.state.is_training:
                self._trainer = (os.getpid(), get_ident())
        # An optimizer's closure, as Lightning uses, belongs to the step whose end has been planned already.
        if self._open_updates() > 0:
            return False
        if has_gradients:
            self.state.is_training = True
            return False
        self._settled = None
        is_inside = self.state.is_training or bool(self._since_closer) or self._program_marks
        call = self._inference.judge(layer.key, is_inside_step=is_inside)
        if call is Call.AFTER_EVALUATION and self.state.are_known and self._is_steps_thread():
            recorder.library().opscope_step_restart()
        return call is Call.EVALUATION

    def _is_steps_thread(self) -> bool:
        """A data worker or a background thread may run a model of its own."""
        here = (os.getpid(), get_ident())
        return here == self._updater or (here == self._trainer and self.state.updater == 0)

    def end_call(self, handle: int) -> None:
        """Takes what begin_implied() gave, if that was not 0."""
        if handle == _EVALUATION:
            recorder.library().opscope_step_restart()
        else:
            implied.thread.is_in_step = False
            recorder.library().opscope_step_end(handle)

    def begin_implied(self, module: Any, layer: Layer) -> int:
        """For a call of an outermost layer. Gives the step's handle, or 0 if the call is no step."""
        torch = self._torch
        # As for each token of `generate`.
        if implied.thread.is_in_step and not self.state.are_known and layer.key in self._inference.calls:
            return 0
        if layer.has_parameters is None:
            layer.has_parameters = next(torch.nn.Module.parameters(module), None) is not None
        if not layer.has_parameters or torch.compiler.is_compiling():
            return 0
        is_evaluation = self._evaluates(layer)
        if self.state.are_known:
            return _EVALUATION if is_evaluation and self._is_steps_thread() else 0
        if (
            implied.thread.is_in_step
            or torch._C._current_graph_task_id() != -1
            or torch.utils.data.get_worker_info() is not None
            or (torch.is_grad_enabled() and any(optimizer_classes(torch)))
        ):
            return 0
        is_first, layer.was_a_step = not layer.was_a_step, True
        handle = implied.begin(layer.path.encode(errors="replace"), warmup=is_first)
        implied.thread.is_in_step = handle != 0
        return handle
