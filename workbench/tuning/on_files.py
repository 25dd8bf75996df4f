"""Reads the files and the labels for `tidegate tune`."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace

from cacher.engine import Rules
from data_collection.trigger_rule import ONCE, TriggerRule
from infrastructure.errors import InputError, suggestion
from telemetry.files.options import ReadOptions
from telemetry.messages import Batch, OutageMark
from telemetry.topic_names import EVENTS_TOPIC, pulsar_name
from telemetry.topics import TopicSettings
from workbench.backtest import sources
from workbench.backtest.inputs import input_topics, topics_read
from workbench.rules.reader import RulesFile
from workbench.tuning.labels import labelling_trigger, labels_from, read_labels
from workbench.tuning.scoring import Label
from workbench.tuning.tuning import Replay

MAX_MESSAGES = 3_000_000


def trigger_named(key: str, file: RulesFile) -> TriggerRule:
    """With no key, the only one."""
    triggers = {trigger.key: trigger for trigger in file.rules.triggers}
    if not triggers:
        raise file.node.error("There is no active trigger here to tune.")
    if key in triggers or (not key and len(triggers) == 1):
        return triggers[key or next(iter(triggers))]
    problem = (
        f'There is no active trigger "{key}".{suggestion(key, triggers)}'
        if key
        else "Name one with --trigger."
    )
    raise InputError(f"{problem} The rules have {', '.join(triggers)}.")


def read_input(
    file: RulesFile,
    rule: TriggerRule,
    inputs: Sequence[str],
    topic: str,
    options: ReadOptions,
    labels_path: str,
    label_field: str,
) -> tuple[Replay, list[Label], list[str]]:
    """Also the notes of a backtest, which is what reads the files."""
    around = _around(rule, file.rules)
    # Candidates keep state for each device even if the rule does not, so a doubt about devices must show.
    triggers = (*around.triggers, replace(rule, fire=ONCE, requested_data=()))
    main_topic = next(iter(input_topics(replace(around, triggers=triggers)).values()), EVENTS_TOPIC)
    if label_field:
        triggers += (labelling_trigger(label_field, main_topic),)
    items: list[Batch | OutageMark] = []

    def keep(rules: Rules, read: Iterable[Batch | OutageMark]) -> Iterator[Batch | OutageMark]:
        nonlocal around
        around, count = replace(around, topics=rules.topics), 0
        items.clear()  # a file that turns out not to be in order is started anew
        for item in read:
            if (count := count + len(item.payloads) if isinstance(item, Batch) else count) > MAX_MESSAGES:
                raise InputError(
                    f"Tuning holds up to {MAX_MESSAGES:,} messages in memory. Use part of the data."
                )
            items.append(item)
            yield item

    narrowed = copy(file)
    vars(narrowed)["rules"] = replace(around, triggers=triggers)
    findings = sources.on_files(narrowed, inputs, topic, options, None, keep=keep)
    last = findings.backtest.summary.last or 0
    if label_field:
        if missing := [note for note in findings.notes if f'"{triggers[-1].key}"' in note]:
            raise InputError(missing[0].replace(f'trigger "{triggers[-1].key}"', "--label-field"))
        labels = labels_from(findings.backtest.records.events(), label_field, last)
    else:
        settings = next((one for one in around.topics if one.name == main_topic), TopicSettings(main_topic))
        labels = read_labels(labels_path, options.over(settings), options.time_format, findings.zero, last)
    return Replay(around, items), labels, findings.notes


def _around(rule: TriggerRule, rules: Rules) -> Rules:
    """The streams whose rows it reads, and the other triggers if it reads their events."""
    needed = replace(rules, triggers=(rule,), streams=())
    read: dict[str, str] = {}
    while read != (read := topics_read(needed)):
        needed = replace(
            needed,
            streams=tuple(stream for stream in rules.streams if pulsar_name(stream.target) in read),
            triggers=rules.triggers if pulsar_name(EVENTS_TOPIC) in read else (rule,),
        )
    return replace(needed, triggers=tuple(one for one in needed.triggers if one.key != rule.key))
