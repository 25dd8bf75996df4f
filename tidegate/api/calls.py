"""The calls of the Python API. docs/python.md describes them."""

import json
import os
import tempfile
import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Literal, Protocol, TypedDict, Unpack

import polars as pl

from infrastructure.errors import InputError, suggestion
from infrastructure.times import parse_duration, parse_time, to_iso
from telemetry.files.cells import DECIMAL_MARKS
from telemetry.files.options import ReadOptions
from telemetry.topic_names import pulsar_name
from tidegate.api import apart, frames
from tidegate.api.results import BacktestResult, Log, Verification
from workbench.backtest.inputs import input_topics, target_for, topics_read
from workbench.backtest.running import DEFAULT_URL
from workbench.backtest.sources import on_files
from workbench.file_options import FILE_OPTIONS, read_options
from workbench.rules.reader import read_rules, read_rules_file
from workbench.rules.section import RulesFile
from workbench.rules.yaml_reader import parse_yaml
from workbench.verify import running
from workbench.verify.files import writing_files
from workbench.verify.workers import cores


class PandasFrame(Protocol):
    @property
    def iloc(self) -> Any: ...


FilePath = str | os.PathLike[str]
Frame = pl.DataFrame | pl.LazyFrame | PandasFrame
Data = FilePath | Frame | Mapping[str, Frame | FilePath]  # the keys are topics
Moment = str | float | datetime | timedelta


class FileOptions(TypedDict, total=False):
    """As the command line's options of these names."""

    device_field: str
    time_field: str
    time_unit: Literal["s", "ms", "us", "ns"]
    time_format: str
    decimal: Literal["point", "comma"]
    encoding: str
    db: str
    precision: Literal["s", "ms", "us", "ns"]


def backtest(
    rules: FilePath | Mapping[str, Any],
    data: Data | Iterable[Data],
    *,
    topic: str = "",
    until: str | float | datetime | None = None,
    **options: Unpack[FileOptions],
) -> BacktestResult:
    """What the rules would have done. Several files or frames are merged in time order."""
    with _Inputs(rules, topic, options) as inputs:
        if not input_topics(inputs.file.rules):
            raise inputs.file.node.error("There is no active trigger or stream here that reads a topic.")
        given = [path for one in _each(data) for path in inputs.paths(one)]
        file = apart.with_topics(inputs.file, inputs.topics)
        end = None if until is None else parse_time(_plain(until))
        found = on_files(file, given, topic, inputs.options, end, base_url=DEFAULT_URL)
        for reason in found.backtest.summary.impossible:
            raise InputError(reason)
        found.backtest.label(found.name, file, found.zero)
        run = running.as_run(running.Plan(file, found.name, "", given), found)
        run.notes = list(map(inputs.reworded, found.notes))
        return BacktestResult(run, found.backtest.summary)


def verify(
    rules: FilePath | Mapping[str, Any],
    logs: Data | Iterable[Data],
    *,
    report: FilePath | None = None,
    junit: FilePath | None = None,
    title: str = "",
    jobs: int | None = None,
    topic: str = "",
    **options: Unpack[FileOptions],
) -> Verification:
    """Checks each log against the rules' requirements, as a run of its own."""
    with _Inputs(rules, topic, options) as inputs, writing_files(report, junit, title) as write:
        each = [one.path if isinstance(one, Log) else one for one in _each(logs)]
        paths = [os.fspath(one) for one in each if isinstance(one, str | os.PathLike)]
        running.check_requirements(inputs.file)
        names, listed = running.run_names(paths), list[apart.Listed]()
        for number, one in enumerate(each, 1):
            inputs.topics = {}
            log = os.fspath(one) if isinstance(one, str | os.PathLike) else f"frame {number}"
            listed.append((names.get(log, log), log, inputs.paths(one), inputs.topics))
        jobs = min(len(listed), cores() if jobs is None else jobs)
        how = topic, inputs.options, bool(report)
        if jobs == 1:
            done = [running.verify_run(plan, *how) for plan in apart.plans_for(inputs.file, listed)]
        else:
            done = apart.call_apart(apart.verify_on_cores, inputs.file.node, listed, *how, jobs)
        for run in done:
            run.error, run.notes = inputs.reworded(run.error), list(map(inputs.reworded, run.notes))
            run.verdicts = [replace(one, reason=inputs.reworded(one.reason)) for one in run.verdicts]
        write(done)
        return Verification(done)


def read(log: FilePath, **options: Unpack[FileOptions]) -> Log:
    """Any file or folder that a backtest reads, as a frame for each topic."""
    return Log(_path(log, "A log is a path"), _read_options(options))


def history(topic: str, start: Moment | None = None, end: Moment | None = None) -> pl.DataFrame:
    """What the Tidegate of this TIDEGATE_HOME received. A length such as "2h" means that long ago."""
    span = {name: _moment(one) for name, one in (("from", start), ("to", end)) if one is not None}
    if len(span) == 2 and span["from"] >= span["to"]:
        raise InputError("start must be before end.")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "history.parquet")
        limits = [f"--{name}={to_iso(moment)}" for name, moment in span.items()]
        apart.call_apart(apart.export_history, *limits, f"--output={path}", "--", topic)
        frame = pl.read_parquet(path.read_bytes())
    # Where messages have fields of these names, the export gives way to them. Here it is the other way round.
    names: dict[str, str] = {}
    for column, name in zip(frame.columns, (frames.TIME, "received"), strict=False):
        names |= {} if column == name else {column: name, name: f"own_{name}"}
    return frame.rename(names)


class _Inputs(ExitStack):
    """Frames are read as Parquet files are, so that the device, the time and each column are found in one way."""

    def __init__(self, rules: FilePath | Mapping[str, Any], topic: str, options: Mapping[str, Any]) -> None:
        super().__init__()
        self.topic = topic
        self.options = _read_options(options)
        self.topics: dict[str, Any] = {}  # the settings of those whose frames have a column of times
        # What the user knows each temporary file as. A dict has no lines.
        self._words = {"rules:1": "rules"} if isinstance(rules, Mapping) else {}
        with self:
            self.file = _rules_file(rules)

    def __exit__(self, *failure: Any) -> None:
        super().__exit__(*failure)
        if isinstance(mistake := failure[1], InputError):
            mistake.message, mistake.place = self.reworded(mistake.message), self.reworded(mistake.place)

    def paths(self, data: Data) -> list[str]:
        """As a backtest takes them."""
        if isinstance(data, Log):
            return [data.path]
        if not isinstance(data, Mapping):
            return [self._path_of(data, self.topic)]
        if not data:
            raise InputError("This mapping has no topics.")
        read = topics_read(self.file.rules)
        topics = [topic for topic in data if pulsar_name(str(topic)) in read] or list(data)
        return [f"{topic}={self._path_of(data[topic], str(topic))}" for topic in topics]

    def _path_of(self, data: Any, topic: str) -> str:
        if not frames.is_frame(data):
            return _path(data, "Data is a path, a pandas or Polars frame, or {topic: frame}")
        if not topic and len(names := list(input_topics(self.file.rules).values())) > 1:
            raise InputError(
                f'The rules read {", ".join(names)}. Give each frame its topic: {{"{names[0]}": frame}}.'
            )
        settings = target_for(self.file.rules, topic).settings
        column = self.options.time_field or settings.time_field or frames.TIME
        table, has_times = frames.as_polars(data, column)
        if has_times:
            self.topics[settings.name] = replace(settings, time_field=column)
        path = str(Path(self.enter_context(tempfile.TemporaryDirectory()), "frame.parquet"))
        table.write_parquet(path)
        self._words[path] = f"the frame for {settings.name}"
        return path

    def reworded(self, text: str) -> str:
        for path, words in self._words.items():
            text = text.replace(path, words)
        return text


def _each(data: Any) -> list[Any]:
    is_one = (
        isinstance(data, str | bytes | Mapping) or frames.is_frame(data) or not isinstance(data, Iterable)
    )
    each = [data] if is_one else list(data)
    if not each:
        raise InputError("There is no log or frame here: the list is empty.")
    return each


def _path(given: Any, what: str) -> str:
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"{what}, not {type(given).__name__}.")
    return os.fspath(given)


def _rules_file(rules: FilePath | Mapping[str, Any]) -> RulesFile:
    if not isinstance(rules, Mapping):
        return read_rules_file(_path(rules, "Rules are a path or a dict"))
    try:
        text = json.dumps(dict(rules), ensure_ascii=False, default=_plain)
    except (TypeError, ValueError) as fault:
        raise InputError(f"Rules hold only dicts, lists, text and numbers: {fault}.") from None
    return read_rules(parse_yaml(text, "rules"))


def _plain(value: Any) -> Any:
    """As a rules file would have it."""
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, datetime | os.PathLike):
        return os.fspath(value) if isinstance(value, os.PathLike) else value.isoformat()
    if isinstance(value, str | int | float):
        return value
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays
        return value.tolist()
    raise InputError(f"{value!r} is no text, number, time or duration.")


def _read_options(options: Mapping[str, Any]) -> ReadOptions:
    for name, value in options.items():
        if name not in FILE_OPTIONS:
            raise InputError(f'"{name}" is not an option.{suggestion(name, FILE_OPTIONS)}')
        if not isinstance(value, str | None):
            raise InputError(f"{name} takes text, not {type(value).__name__}.")
    if options.get("decimal") not in (None, *DECIMAL_MARKS):
        raise InputError(f"decimal is {' or '.join(DECIMAL_MARKS)}.")
    return read_options(options)


def _moment(given: Moment) -> int:
    if isinstance(given, timedelta) or isinstance(given, str) and given[-1:] in tuple("smhdw"):
        return time.time_ns() - parse_duration(given)
    return parse_time(_plain(given))
