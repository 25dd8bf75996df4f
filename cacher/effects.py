"""What the engine returns."""

from dataclasses import dataclass, field

from data_collection.effects import TriggerEffects
from streams.effects import StreamEffects
from telemetry.messages import Batch, OutageMark, Rejection
from telemetry.topics import TopicCounts, TopicSettings


@dataclass(slots=True)
class Effects:
    triggers: TriggerEffects = field(default_factory=TriggerEffects)
    streams: StreamEffects = field(default_factory=StreamEffects)
    rejections: list[Rejection] = field(default_factory=list)
    counts: dict[str, TopicCounts] = field(default_factory=dict)  # by topic name
    learned: dict[str, TopicSettings] = field(default_factory=dict)  # new topics, and fields that were found
    # For history, in order: what was fed and not rejected, with `received` and `times` as they were read.
    accepted: list[Batch | OutageMark] = field(default_factory=list)
