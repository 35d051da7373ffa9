"""Reading a trace on an executor's workers, each a share of the ranks."""

from __future__ import annotations

import asyncio
import dataclasses
import hashlib
import os
from collections.abc import Callable, Sequence
from typing import Any

from ._native import native
from ._recorder import Error, version

# A share is read again if its worker dies, and each costs a round trip.
MOST_SHARES = 64

# A question's name, and the words of each of its parameters.
Asking = tuple[str, tuple[tuple[str, tuple[str, ...]], ...]]


def _fingerprint(paths: Sequence[bytes]) -> tuple[str, list[bytes]]:
    """The same on workers that see the same files; and the paths that this one has."""
    present = [path for path in paths if os.path.exists(path)]
    names = [
        os.path.join(folder, name) for path in present for folder, _, names in os.walk(path) for name in names
    ]
    return hashlib.sha256(b"\0".join(sorted(present + names))).hexdigest(), present


def _plan(paths: Sequence[bytes]) -> tuple[bytes, list[bytes]]:
    return native().plan(paths)  # type: ignore[no-any-return]


def _ask_share(wanted: str, share: tuple[Any, ...], method: str, *arguments: Any) -> Any:
    if version() != wanted:
        raise Error(f"a worker has opscope {version()}, and this process has {wanted}; install one on both")
    return getattr(native().Share(*share), method)(*arguments)


class _Workers:
    """An executor, or those of a Dask cluster's workers that see the same files."""

    def __init__(self, executor: Any, paths: Sequence[bytes], addresses: list[str] | None = None) -> None:
        self.executor, self.paths, self.addresses = executor, paths, addresses

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        options = {"pure": False, "workers": self.addresses} if _is_dask(self.executor) else {}
        return self.executor.submit(function, *arguments, **options)

    def result(self, future: Any) -> Any:
        # Dask would wait for ever for workers that are gone.
        while self.addresses and not future.done():
            try:
                return future.result(timeout=2)
            except (TimeoutError, asyncio.TimeoutError):
                if not set(self.addresses) & set(self.executor.nthreads()):
                    raise Error(
                        f"only {', '.join(self.addresses)} had some of the trace's files, and it is gone"
                    ) from None
        return future.result()


def _is_dask(executor: Any) -> bool:
    return hasattr(executor, "scheduler_info")


def _find_workers(executor: Any, paths: Sequence[bytes]) -> list[_Workers]:
    if not hasattr(executor, "submit"):
        raise Error("executor: give a Dask client or a concurrent.futures.Executor")
    seen = executor.run(_fingerprint, paths, on_error="ignore") if _is_dask(executor) else {}
    groups: dict[str, _Workers] = {}
    for address, (fingerprint, present) in sorted(seen.items()):
        group = groups.setdefault(fingerprint, _Workers(executor, present, []))
        group.addresses = [*(group.addresses or []), address]
    holders = [group for group in groups.values() if group.paths]
    if len(groups) <= 1 or not holders:
        return [_Workers(executor, paths)]
    for path in paths:
        if not any(path in group.paths for group in holders):
            raise Error(f"{os.fsdecode(path)}: no worker has it; give the path as the workers see it")
    return holders


@dataclasses.dataclass
class _Share:
    workers: _Workers
    portions: list[bytes]
    ranks: frozenset[int] = frozenset()
    overview: bytes | None = None


def _join_overlapping(shares: list[_Share]) -> list[_Share]:
    """A rank's files must be read together. Only reading tells which those are."""
    joined: list[_Share] = []
    for share in shares:
        known = next((other for other in joined if other.ranks & share.ranks), None)
        if known is None:
            joined.append(share)
        elif known.workers is not share.workers:
            rank = min(known.ranks & share.ranks)
            raise Error(f"rank {rank} has files on several machines; copy them to one directory")
        else:
            known.portions += share.portions
            known.ranks |= share.ranks
            known.overview = None
    return joined


class SpreadTrace:
    """Answers as an open trace does. Each question is one round of work, and its small results are kept."""

    def __init__(self, executor: Any, paths: Sequence[bytes], filters: Sequence[str]) -> None:
        self._filters = filters
        self._job: bytes | None = None
        self._shares: list[_Share] = []
        self._facts: dict[Asking, list[bytes]] = {}
        self._profiles: dict[bytes, bytes] = {}
        self._excerpts: dict[bytes, list[bytes]] = {}
        of_files = self._plan(_find_workers(executor, paths))
        while unread := [share for share in self._shares if share.overview is None]:
            for share, (ranks, overview) in zip(unread, self._ask(unread, "overview"), strict=True):
                share.ranks, share.overview = frozenset(ranks), overview
            self._shares = _join_overlapping(self._shares)
        self._shares.sort(key=lambda share: min(share.ranks, default=2**31))
        overviews = [share.overview for share in self._shares]
        self._gatherer = native().Gatherer(paths, filters, overviews + of_files)
        self._job = self._gatherer.job()
        self._shares = [share for share in self._shares if share.ranks]

    def _plan(self, groups: list[_Workers]) -> list[bytes]:
        futures = [workers.submit(_plan, workers.paths) for workers in groups]
        of_files: list[bytes] = []
        taken: set[bytes] = set()
        for workers, future in zip(groups, futures, strict=True):
            overview, portions = workers.result(future)
            of_files.append(overview)
            portions = [portion for portion in portions if portion not in taken]
            taken.update(portions)
            size = max(1, -(-len(portions) // MOST_SHARES))
            self._shares += [
                _Share(workers, portions[at : at + size]) for at in range(0, len(portions), size)
            ]
        return of_files

    def _ask(self, shares: list[_Share], method: str, *arguments: Any) -> list[Any]:
        futures = [
            share.workers.submit(
                _ask_share,
                version(),
                (share.portions, self._filters, self._job),
                method,
                *arguments,
            )
            for share in shares
        ]
        try:
            return [share.workers.result(future) for share, future in zip(shares, futures, strict=True)]
        finally:
            for future in futures:
                if not future.done():
                    future.cancel()

    def _profile(self, rank: int, steps: bytes) -> bytes:
        if steps not in self._profiles:
            self._profiles[steps] = self._ask(
                [share for share in self._shares if rank in share.ranks], "profile", steps
            )[0]
        return self._profiles[steps]

    def _take_excerpts(self, scenarios: bytes) -> list[bytes]:
        if scenarios not in self._excerpts:
            self._excerpts[scenarios] = self._ask(self._shares, "excerpts", scenarios)
        return self._excerpts[scenarios]

    def ask(self, asking: Asking) -> Any:
        if asking not in self._facts:
            self._facts[asking] = self._ask(self._shares, "facts", asking)
        return self._gatherer.answer(asking, self._facts[asking], self._profile, self._take_excerpts)
