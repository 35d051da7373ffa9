"""Makes requests, tokens and steps of Hugging Face's `generate`. It never reads a token's value.

Every way of decoding asks its stopping criteria once for each new token, and then whether to go on. By then
the token has been sampled and streamed, and a GPU has been waited for.
"""

from __future__ import annotations

import contextlib
import ctypes
import itertools
import sys
import threading
import traceback
from types import ModuleType
from typing import Any

from ... import implied, recorder
from ...compiler import hide_from_dynamo
from ...splice import without_a_frame

_DONE, _CANCELLED, _FAILED = range(3)
_INPUTS = ("inputs", "input_ids", "inputs_embeds", "input_features", "input_values", "pixel_values")
_calls = itertools.count()


class _Generation:
    """One call, with a request for each row of its batch."""

    def __init__(self, model: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        given = (*arguments[:1], *(keywords.get(key) for key in _INPUTS))
        prompt: Any = next((value for value in given if len(getattr(value, "shape", ())) > 1), None)
        rows, length = (1, 0) if prompt is None else prompt.shape[:2]
        is_text = prompt is not None and len(prompt.shape) == 2 and not prompt.is_floating_point()
        self._length = length if is_text and not getattr(model.config, "is_encoder_decoder", True) else None
        # With drafts, the first turn may give several tokens. A decoder begins with its start token.
        if self._length is None and keywords.get("assistant_model") is not None:
            self._length = getattr(keywords.get("decoder_input_ids"), "shape", (1,))[-1]
        mask = keywords.get("attention_mask")
        has_mask = is_text and getattr(mask, "shape", None) == prompt.shape
        lengths = (
            mask.count_nonzero(-1).tolist() if has_mask and mask is not None else [length * is_text] * rows
        )
        self._library = recorder.library()
        call = next(_calls)
        names = [f"generate {call}{f'.{row}' * (rows > 1)}".encode() for row in range(rows)]
        self._requests = (ctypes.c_uint64 * rows)(
            *(
                self._library.opscope_request_begin(name, len(name), count, 0)
                for name, count in zip(names, lengths)
            )
        )
        self._decode_on = recorder.hooks().opscope_python_decode_on
        self._has_stopped: list[bool] = []
        self._token: tuple[int, Any, bool] | None = None
        self.depth = 1
        self._has_steps = not implied.thread.is_in_step
        implied.thread.is_in_step = True
        self._is_warm = self._has_steps and not implied.is_new(b"decode")
        self._step = 0
        self._begin_step(b"prefill")

    def _begin_step(self, label: bytes) -> None:
        self._step = implied.begin(label) if self._has_steps else 0
        for request in self._requests:
            self._library.opscope_request_join(request)

    def on_criteria(self, length: int, stops: Any, *, is_beams: bool) -> None:
        self._token = length, stops, is_beams

    def on_turn(self, *, goes_on: bool) -> None:
        if self._token is None:
            return
        (length, stops, is_beams), self._token = self._token, None
        count, self._length = 1 if self._length is None else max(length - self._length, 1), length
        rows = len(self._requests)
        # A beam that stops is replaced by another.
        stopped = stops.tolist() if goes_on and rows > 1 and not is_beams else []
        if goes_on and self._is_warm and True not in stopped:
            self._step = self._decode_on(self._requests, rows, count, self._step, implied.next_index())
            return
        for request in self._requests:
            self._library.opscope_request_token(request, count)
        self._end_stopped(stopped)
        self._library.opscope_step_end(self._step)
        self._step = 0
        if goes_on:
            self._begin_step(b"decode")
            self._is_warm = self._has_steps

    def _end_stopped(self, stops: list[bool]) -> None:
        """A request has a row for each sequence that it is to give."""
        if not any(stops) or len(stops) % len(self._requests):
            return
        self._has_stopped = [now or before for now, before in zip(stops, self._has_stopped or stops)]
        each = len(stops) // len(self._requests)
        for at, request in enumerate(self._requests):
            if all(self._has_stopped[at * each : (at + 1) * each]):
                self._library.opscope_request_end(request, _DONE)
                self._requests[at] = 0

    def end(self, outcome: int) -> None:
        self._library.opscope_step_end(self._step)
        implied.thread.is_in_step = not self._has_steps
        for request in self._requests:
            self._library.opscope_request_end(request, outcome)


class _Thread(threading.local):
    generation: _Generation | None = None


_thread = _Thread()


class _Call:
    """Surrounds `generate`. An assistant's drafts are work within the step of the model that checks them."""

    def __init__(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        if _thread.generation is not None:
            _thread.generation.depth += 1
        elif recorder.enabled_kinds().value and keywords.get("cache_implementation") != "paged":
            with contextlib.suppress(Exception):
                _thread.generation = _Generation(arguments[0], arguments[1:], keywords)
        self._generation = _thread.generation

    def __enter__(self) -> None:
        pass

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if self._generation is None:
            return
        self._generation.depth -= 1
        if self._generation.depth == 0:
            _thread.generation = None
            failure = _FAILED if error and issubclass(error, Exception) else _CANCELLED
            self._generation.end(failure if error else _DONE)


def _outermost() -> _Generation | None:
    generation = _thread.generation
    return generation if generation is not None and generation.depth == 1 else None


def _note_stops(stops: Any, input_ids: Any) -> Any:
    if generation := _outermost():
        askers = itertools.islice(traceback.walk_stack(sys._getframe(1)), 3)
        is_beams = any("beam" in frame.f_code.co_name for frame, _ in askers)
        generation.on_criteria(input_ids.shape[-1], stops, is_beams=is_beams)
    return stops


def _pass_stops(stops: Any, _input_ids: Any) -> Any:
    return stops


def _may_break_graph() -> bool:
    """Dynamo calls it as it traces. Under `fullgraph`, a call that it does not follow is an error."""
    tracing = getattr(sys.modules.get("torch._dynamo.symbolic_convert"), "tls", None)
    tracer = getattr(tracing, "current_tx", None)
    return not (getattr(tracer, "one_graph", False) or getattr(tracer, "error_on_graph_break", False))


vars(_may_break_graph)["_dynamo_marked_constant"] = True


def attach(utils: ModuleType) -> None:
    mixin, criteria = utils.GenerationMixin, utils.StoppingCriteriaList
    generate, ask, turn = mixin.generate, criteria.__call__, mixin._has_unfinished_sequences

    decode_on = recorder.hooks().opscope_python_decode_on
    decode_on.argtypes = (ctypes.c_void_p, ctypes.c_int, ctypes.c_int, ctypes.c_uint64, ctypes.c_int64)
    decode_on.restype = ctypes.c_uint64

    def generate_in_requests(*arguments: Any, **keywords: Any) -> Any:
        with _Call(arguments, keywords):
            return generate(*arguments, **keywords)

    def ask_and_note(self: Any, input_ids: Any, *arguments: Any, **keywords: Any) -> Any:
        return (_note_stops if _may_break_graph() else _pass_stops)(
            ask(self, input_ids, *arguments, **keywords), input_ids
        )

    def count_and_turn(self: Any, this_peer_finished: Any, *arguments: Any, **keywords: Any) -> Any:
        if _may_break_graph() and (generation := _outermost()):
            # It may be a tensor, which is then read only once.
            this_peer_finished = bool(this_peer_finished)
            generation.on_turn(goes_on=not this_peer_finished)
        return turn(self, this_peer_finished, *arguments, **keywords)

    for helper in (
        _Call.__init__,
        _Call.__exit__,
        _note_stops,
        _outermost,
        _Generation.on_criteria,
        _Generation.on_turn,
    ):
        hide_from_dynamo(sys.modules["torch"], helper, with_callees=True)
        # Nor does it follow a call into them.
        vars(helper)["_torchdynamo_disable"] = True
    hide_from_dynamo(sys.modules["torch"], _may_break_graph, with_callees=True)
    criteria.__call__ = without_a_frame(ask, ask_and_note)
    mixin._has_unfinished_sequences = without_a_frame(turn, count_and_turn)
    mixin.generate = without_a_frame(generate, generate_in_requests)
    hide_from_dynamo(sys.modules["torch"], mixin.generate, with_callees=False)
