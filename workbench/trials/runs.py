"""A trial as a run of `verify`: from its log, or from the history of its time."""

import heapq
import tempfile
from collections.abc import Callable, Iterator
from contextlib import chdir
from dataclasses import replace
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

from data_collection.models import Trial
from infrastructure.errors import InputError
from telemetry.history.reading import read_records
from telemetry.messages import Batch
from telemetry.models import Topic
from telemetry.topic_names import pulsar_name
from workbench.backtest.inputs import input_topics
from workbench.file_options import read_options
from workbench.rules.section import RulesFile
from workbench.trials.uploads import check_room, content_of
from workbench.verify.results import Run
from workbench.verify.running import Plan, verify_messages, verify_run

COPYING = 0.1  # its share of the progress
MAX_BATCH = 300

OnShare = Callable[[float], None]


def plan_for(trial: Trial, file: RulesFile) -> Plan:
    name = Path(trial.log.removesuffix(".gz")).stem or f"Trial {trial.number}"
    return Plan(file, name, trial.log or "live", [trial.log])


def run_log(trial: Trial, file: RulesFile, on_share: OnShare) -> Run:
    """The copy has the log's own name, which is its device and is how messages speak of it."""
    upload, plan = trial.upload, plan_for(trial, file)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        try:
            check_room(Path(folder), upload.size)
            with open(trial.log, "wb") as copy:
                for part in content_of(upload):
                    copy.write(part)
                    on_share(COPYING * copy.tell() / upload.size)
        except (InputError, OSError) as failure:
            return plan.unreadable(f"The worker could not make a copy to read. {failure}")
        topic, options = upload.options.get("topic", ""), read_options(upload.options)
        return verify_run(plan, topic, options, True, lambda share: on_share(COPYING + (1 - COPYING) * share))


def run_live(trial: Trial, file: RulesFile, until: int, on_share: OnShare) -> Run:
    """Each message comes at its own time, as in a log. So one that was held up by a cut link is in its place."""
    start, end = trial.span[0], max(trial.span[0], until)
    stored = {
        topic.pulsar_name: topic for topic in Topic.objects.filter(pulsar_name__in=input_topics(file.rules))
    }
    listed = {pulsar_name(topic.name) for topic in file.rules.topics}
    unlisted = (topic.to_settings() for key, topic in stored.items() if key not in listed)
    rules = replace(file.rules, topics=(*file.rules.topics, *unlisted))
    sources = [_messages(topic, start, end) for topic in stored.values()]
    return verify_messages(
        plan_for(trial, file), rules, _batches(heapq.merge(*sources)), start, end, on_share
    )


def _messages(topic: Topic, start: int, end: int) -> Iterator[tuple[Any, ...]]:
    for records in read_records(topic.name, start, end):
        for time, sequence, _, payload, series, origin in records:
            for name in topic.fields:  # history holds the results of the formulas as they were
                payload.pop(name, None)
            yield time, sequence, (topic.name, origin, series is not None), payload, series


def _batches(messages: Iterator[tuple[Any, ...]]) -> Iterator[Batch]:
    for (topic, origin, has_series), alike in groupby(messages, itemgetter(2)):
        while some := list(islice(alike, MAX_BATCH)):
            times, _, _, payloads, series = map(list, zip(*some, strict=True))
            yield Batch(topic, payloads, times, times[:], series if has_series else None, origin)
