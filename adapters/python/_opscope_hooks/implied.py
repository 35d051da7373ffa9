"""The steps that adapters guess. They share one count, and none begins inside another."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Hashable

from . import recorder

_WARMUP, _IMPLIED, _DETAILED = 1, 2, 4  # as in events.h


class _Thread(threading.local):
    is_in_step = False


thread = _Thread()
_indexes = itertools.count()
_labels: set[bytes] = set()
_namesakes: dict[str, dict[Hashable, int]] = {}


def restart() -> None:
    global _indexes  # noqa: PLW0603
    _indexes = itertools.count()


def label_for(name: str, identity: Hashable) -> bytes:
    """Different things of one name must not share a label, so the second is `name#2`."""
    known = _namesakes.setdefault(name, {})
    number = known.setdefault(identity, len(known) + 1)
    return (f"{name}#{number}" if number > 1 else name).encode(errors="replace")


def is_new(label: bytes) -> bool:
    return label not in _labels


def next_index() -> int:
    return next(_indexes)


def begin(label: bytes, *, warmup: bool | None = None, detailed: bool = False) -> int:
    """Gives its handle. A label's first step is a warm-up step, unless `warmup` says."""
    if warmup is None:
        warmup = is_new(label)
        _labels.add(label)
    flags = _IMPLIED | _WARMUP * warmup | _DETAILED * detailed
    return int(recorder.library().opscope_step_begin(next_index(), label, len(label), flags))
