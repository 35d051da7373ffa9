"""Reading traces: the command's answers, and the tables for other tools."""

from __future__ import annotations

import contextlib
import functools
import importlib
import json
import os
import secrets
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from ._native import native
from ._recorder import Error
from ._spread import SpreadTrace

if TYPE_CHECKING:
    from ._reader import KeptAnswer, OpenTrace

StrPath = str | os.PathLike[str]
TableName = Literal["scopes", "tasks", "steps", "counters", "samples", "usage"]
LinesBy = Literal["line", "function"]
LinesSort = Literal["self", "total", "waiting", "device"]
LinesThreads = Literal["working", "steps", "all"]
OpsBy = Literal["name", "shape", "module", "kind", "node"]
OpsSort = Literal["self", "total", "device", "self-device", "count"]
PathBy = Literal["name", "operator", "function", "kind"]
Removable = Literal["input", "launch", "sync", "communication", "straggler"]
TasksBy = Literal["name", "shape", "geometry"]
ExportFormat = Literal["perfetto", "chrome", "csv", "folded", "pprof", "speedscope", "data"]
CsvTable = Literal["events", "scopes", "tasks", "steps", "counters", "samples", "usage"]
Weight = Literal["host", "device"]
StageTable = Literal["all", "points", "costs", "launches"]


def _chosen(name: str, word: str, choices: Any) -> str:
    if word not in get_args(choices):
        raise Error(f"{name}: {word!r} is not one of {', '.join(get_args(choices))}")
    return word


class PrintedDict(dict[str, Any]):
    """It prints as its text(), and is pickled as a plain dict."""

    def text(self) -> str:
        raise NotImplementedError

    def __str__(self) -> str:
        return self.text()

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(self.text())


class Answer(PrintedDict):
    """A verb's JSON, as a dict. It prints as the verb's table."""

    def __init__(self, kept: KeptAnswer) -> None:
        super().__init__(json.loads(kept.json()))
        self._kept = kept

    def text(self, top: int | None = None) -> str:
        """The table with its first `top` rows; 0 gives all."""
        return self._kept.text(top).rstrip("\n")


def _words(value: object) -> tuple[str, ...]:
    """A parameter as the command would be given it."""
    if value is None or value is False:
        return ()
    if isinstance(value, Mapping):
        return tuple(f"{key}={item}" for key, item in value.items())
    is_many = isinstance(value, Iterable) and not isinstance(value, str)
    return tuple(map(str, value)) if is_many else (str(value),)  # type: ignore[call-overload]


class Table:
    """Rows for any library that takes Arrow's C stream interface, as often as it asks."""

    def __init__(self, trace: OpenTrace, name: TableName) -> None:
        self._trace = trace
        self.name = _chosen("table", name, TableName)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._trace.stream(self.name)

    def __repr__(self) -> str:
        return f"<opscope.Table {self.name}>"

    def to_parquet(self, path: StrPath) -> None:
        """Writes the file whole or not at all, a batch at a time. It needs pyarrow."""
        try:
            pyarrow, parquet = map(importlib.import_module, ("pyarrow", "pyarrow.parquet"))
        except ImportError as error:
            raise Error("Parquet needs pyarrow; install it with `pip install pyarrow`") from error
        batches = pyarrow.RecordBatchReader.from_stream(self)
        scratch = Path(f"{os.fspath(path)}.{secrets.token_hex(4)}.part")
        try:
            with parquet.ParquetWriter(scratch, batches.schema, compression="zstd") as writer:
                for batch in batches:
                    writer.write_batch(batch)
            scratch.replace(path)
        except OSError as error:
            raise Error(f"{os.fspath(path)}: cannot write: {os.strerror(error.errno or 0)}") from error
        finally:
            with contextlib.suppress(OSError):
                scratch.unlink()


class Trace:
    """An open trace. Each verb of the command is a method."""

    def __init__(self, read: Callable[[], OpenTrace], spread: SpreadTrace | None, title: str) -> None:
        self._read, self._title = read, title
        self._asked = spread or self._trace

    @functools.cached_property
    def _trace(self) -> OpenTrace:
        """With an executor, it is read here only for what needs the events themselves."""
        return self._read()

    def __repr__(self) -> str:
        return f"<opscope.Trace {self._title}>"

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(self.summary().text())

    def _ask(self, question: str, /, **parameters: object) -> Answer:
        words = tuple((name, _words(value)) for name, value in parameters.items())
        return Answer(self._asked.ask((question, words)))

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Callable[..., Answer]:
            """Every question is a method. Those below only spell out their parameters, for editors."""
            if name not in native().questions():
                raise AttributeError(f"'Trace' object has no attribute {name!r}")
            return functools.partial(self._ask, name)

    def summary(self) -> Answer:
        return self._ask("summary")

    def ops(self, by: OpsBy = "name", sort: OpsSort | None = None) -> Answer:
        return self._ask("ops", by=by, sort=sort)

    def lines(
        self,
        by: LinesBy = "line",
        sort: LinesSort = "self",
        *,
        own: bool = False,
        threads: LinesThreads = "working",
    ) -> Answer:
        return self._ask("lines", by=by, sort=sort, own=bool(own), threads=threads)

    def tasks(self, by: TasksBy = "name", *, counters: bool = False) -> Answer:
        return self._ask("tasks", by=by, counters=bool(counters))

    def steps(self) -> Answer:
        return self._ask("steps")

    def ranks(self) -> Answer:
        return self._ask("ranks")

    def requests(self, name: str = "") -> Answer:
        """With a name, that request's steps and where their time went."""
        return self._ask("requests", name=name)

    def path(self, by: PathBy = "name") -> Answer:
        return self._ask("path", by=by)

    def whatif(
        self, scale: Mapping[str, float] | None = None, without: Removable | Iterable[Removable] = ()
    ) -> Answer:
        """`scale` gives factors by pattern, as {"augment": 0.25, "class:compute": 0.5}."""
        return self._ask("whatif", scale=scale, without=without)

    def roofline(self, peaks: Mapping[str, float] | None = None) -> Answer:
        """`peaks` gives rates a second, as {"bfloat16": 989e12, "memory": 3.35e12}."""
        return self._ask("roofline", peaks=peaks)

    def memory(self) -> Answer:
        return self._ask("memory")

    def stages(self, table: StageTable = "all", *, each: bool = False, ignore_resets: bool = False) -> Answer:
        return self._ask("stages", table=table, each=bool(each), ignore_resets=bool(ignore_resets))

    def status(self) -> Answer:
        """Of the job as it is now, and of all its ranks."""
        return Answer(self._trace.status())

    def table(self, name: TableName) -> Table:
        return Table(self._trace, name)

    def to_parquet(self, directory: StrPath) -> None:
        """Writes each table as NAME.parquet."""
        try:
            Path(directory).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise Error(f"{os.fspath(directory)}: cannot make the directory: {error.strerror}") from error
        for name in get_args(TableName):
            self.table(name).to_parquet(Path(directory) / f"{name}.parquet")

    def export(
        self, path: StrPath, to: ExportFormat, *, table: CsvTable = "events", weight: Weight = "host"
    ) -> None:
        choices = (
            _chosen("to", to, ExportFormat),
            _chosen("table", table, CsvTable),
            _chosen("weight", weight, Weight),
        )
        self._trace.export(os.fsencode(path), *choices)

    def report(self, path: StrPath) -> None:
        self._trace.report(os.fsencode(path))


def _range_text(given: int | str | range | slice | tuple[Any, Any] | None) -> str:
    if isinstance(given, (range, slice)):
        if given.step not in (None, 1):
            raise Error("a range of steps cannot leave any out")
        given = given.start, given.stop
    if isinstance(given, tuple):
        if any(end is not None and end < 0 for end in given):
            raise Error("a range cannot count from the end")
        return ":".join(
            "" if end is None else f"{end:.9f}" if isinstance(end, float) else str(end) for end in given
        )
    return "" if given is None else str(given)


def open(
    *paths: StrPath,
    rank: int | Iterable[int] | None = None,
    steps: int | str | range | slice | tuple[int | None, int | None] | None = None,
    time: str | tuple[float | None, float | None] | None = None,
    step_scope: str | None = None,
    executor: Any = None,
) -> Trace:
    """Reads a trace of opscope's or of another profiler's.

    The keywords are the command's flags; `time` is in seconds. With `executor`, a Dask client or a
    concurrent.futures.Executor, its workers read the ranks.
    """
    ranks = (
        ",".join(map(str, rank))
        if isinstance(rank, Iterable) and not isinstance(rank, str)
        else _range_text(rank)
    )
    if rank is not None and not ranks:
        raise Error("rank: give at least one")
    encoded = [os.fsencode(path) for path in paths]
    filters = ranks, _range_text(steps), _range_text(time), step_scope or ""
    spread = None if executor is None else SpreadTrace(executor, encoded, filters)
    return Trace(lambda: native().open_trace(encoded, *filters), spread, ", ".join(map(os.fsdecode, encoded)))


def convert(*paths: StrPath, output: StrPath) -> None:
    """Stores a trace as one file of opscope's, whose name ends in .optables."""
    open(*paths)._trace.convert(os.fsencode(output))
