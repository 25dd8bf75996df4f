"""What the engine returns."""

from dataclasses import dataclass, field

from data_collection.effects import TriggerEffects
from telemetry.messages import Batch, OutageMark, Rejection
from telemetry.topics import TopicCounts, TopicSettings


@dataclass(slots=True)
class Effects:
    triggers: TriggerEffects = field(default_factory=TriggerEffects)
    rejections: list[Rejection] = field(default_factory=list)
    counts: dict[str, TopicCounts] = field(default_factory=dict)  # by topic name
    learned: dict[str, TopicSettings] = field(default_factory=dict)  # new topics, and fields that were found
    # For history, in order: what was fed, with `received` as the engine used it and rejected messages left out.
    accepted: list[Batch | OutageMark] = field(default_factory=list)
