"""What the calls return."""

import html
import os
from collections.abc import Iterator, Mapping
from functools import cached_property, partial

import polars as pl

from infrastructure.errors import InputError, suggestion
from telemetry.files.options import ReadOptions, Target
from telemetry.files.recording import Recording, run_name
from telemetry.messages import Batch
from telemetry.topic_names import topic_name
from telemetry.topics import TopicSettings
from tidegate.api import frames
from workbench.backtest.summary import Summary
from workbench.backtest.summary_text import summary_lines
from workbench.backtest.text_table import counted
from workbench.file_options import skipped_lines
from workbench.verify import output
from workbench.verify.results import PASS, Run

_VERDICT_COLUMNS = {
    **dict.fromkeys(("run", "requirement", "verdict"), pl.String()),
    "events": pl.Int64(),
    "time_open": pl.Float64(),
    **dict.fromkeys(("trigger", "reason", "log"), pl.String()),
}
_PEAK_COLUMNS = {
    **dict.fromkeys(("run", "requirement", "comparison"), pl.String()),
    **dict.fromkeys(("value", "limit", "seconds"), pl.Float64()),
}


class BacktestResult:
    def __init__(self, run: Run, summary: Summary) -> None:
        self._run = run
        self.summary: str = "\n".join(summary_lines(summary))
        self.notes: list[str] = run.notes  # on what the input lacked

    @cached_property
    def events(self) -> pl.DataFrame:
        return frames.events_frame([self._run.records])

    @cached_property
    def rows(self) -> pl.DataFrame:
        """Of streams."""
        return frames.rows_frame(self._run.records)

    def __repr__(self) -> str:
        return "\n".join([*output.events_table([self._run], "`.events` has"), self.summary, *self.notes])

    def _repr_html_(self) -> str:
        from workbench.verify.report import timeline_html

        words = html.escape("\n".join([self.summary, *self.notes]))
        height = 36 + 24 * len(self._run.triggers)
        return f"{_framed(timeline_html(self._run), height) if self._run.triggers else ''}<pre>{words}</pre>"


class Verification:
    def __init__(self, runs: list[Run]) -> None:
        self._runs = runs

    def __bool__(self) -> bool:
        return self.passed

    @property
    def passed(self) -> bool:
        """Whether every requirement passed in every run."""
        passed = all(run.passed for run in self._runs)
        if not passed and "PYTEST_CURRENT_TEST" in os.environ:
            print(self)  # pytest shows this for a test that fails, and would cut a long repr short
        return passed

    @cached_property
    def verdicts(self) -> pl.DataFrame:
        return pl.DataFrame(
            [run.verdict_json(one) for run in self._runs for one in run.verdicts], _VERDICT_COLUMNS
        )

    @cached_property
    def peaks(self) -> pl.DataFrame:
        verdicts = (run.verdict_json(one) for run in self._runs for one in run.verdicts)
        return pl.DataFrame(
            [verdict | peak for verdict in verdicts for peak in verdict["peaks"]], _PEAK_COLUMNS
        )

    @cached_property
    def events(self) -> pl.DataFrame:
        return frames.events_frame(run.records for run in self._runs)

    def __str__(self) -> str:
        runs = self._runs
        return "\n".join([*output.verdicts_table(runs), *output.note_lines(runs), output.total_line(runs)])

    def __repr__(self) -> str:
        others = [
            f" {run.name}: {one.requirement.name}: {one.verdict}."
            for run in self._runs
            for one in run.verdicts
            if one.verdict != PASS
        ]
        passed = sum(run.passed for run in self._runs)
        return f"<{passed:,} of {counted(len(self._runs), 'run')} passed.{''.join(others)}>"

    def _repr_html_(self) -> str:
        from workbench.verify.report import report_html

        return _framed(report_html(self._runs), 720)


def _framed(page: str, height: int) -> str:
    """The frame keeps the page's styles and scripts from the notebook's."""
    style = f"width: 100%; height: {height}px; border: 0"
    return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(page)}"></iframe>'


class Log(Mapping[str, pl.DataFrame]):
    """A frame for each topic. Asking for one decodes only that, and listing them decodes all."""

    def __init__(self, path: str, options: ReadOptions) -> None:
        self.path = path
        self.notes: list[str] = []  # on what was left out so far
        self._options = options
        self._frames: dict[str, pl.DataFrame] = {}
        self._known: set[str] = set()  # some formats also name topics that have no messages
        self._read({})

    def __getitem__(self, topic: str) -> pl.DataFrame:
        name = topic_name(topic)
        if name in self._known and name not in self._frames:
            self._read({name: Target(TopicSettings(name))})
        if name not in self._frames:
            hint = "" if name in self._known else suggestion(name, self._known)
            raise NoSuchTopicError(
                " ".join([f"There are no messages on {name}.{hint}", *self.notes]), place=self.path
            )
        return self._frames[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._topics)

    def __len__(self) -> int:
        return len(self._topics)

    def __repr__(self) -> str:
        return f"<Log {self.path}>"

    @cached_property
    def _topics(self) -> list[str]:
        if self._known != self._frames.keys():
            self._read(None)
        return sorted(self._frames)

    def _read(self, targets: dict[str, Target] | None) -> None:
        """A file that is no log is read whole, whatever the targets."""
        read: dict[str, tuple[list[int], list[dict]]] = {}
        with Recording(self._options, targets) as recording:
            recording.add(self.path, partial(_own_target, recording))
            for batch in recording.batches():
                if isinstance(batch, Batch):
                    times, payloads = read.setdefault(batch.topic, ([], []))
                    times += batch.times or batch.received_each()
                    payloads += (one if type(one) is dict else {} for one in batch.payloads)
            for name, (times, payloads) in read.items():
                for payload in payloads if name in recording.topics else ():
                    payload.pop(recording.topics[name].time_field, None)
                self._frames[name] = frames.messages_frame(times, payloads)
            self.notes += [note for note in skipped_lines(recording) if note not in self.notes]
            self._known |= {*read, *recording.known_topics}


class NoSuchTopicError(InputError, KeyError):
    """It is a KeyError too, as `Mapping.get` expects."""


def _own_target(recording: Recording) -> Target:
    return Target(TopicSettings(topic_name(f"/{run_name(recording.files[0])}")))
