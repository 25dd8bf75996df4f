"""Triggers that fire when a device is not heard. All on the arrival clock."""

from data_collection.firing.actions import Actions
from data_collection.firing.episodes import Episodes
from data_collection.firing.watch import Cause, Watch
from telemetry.expressions import Unknown
from telemetry.outages import Outages
from telemetry.timers import Timers
from telemetry.times import NEVER
from telemetry.topic_names import pulsar_name


class SilenceTriggers:
    """A device has an episode from when its time is up until it is heard: open, or spared by the condition."""

    def __init__(self, episodes: Episodes, actions: Actions, timers: Timers, outages: Outages) -> None:
        self.episodes = episodes
        self.actions = actions
        self.timers = timers
        self.outages = outages
        self.listed: dict[str, dict[str, int]] = {}  # by device and topic: since when it has been expected

    def hear(self, watch: Watch, device: str | None, now: int) -> None:
        if episode := self.episodes.of(device).get(watch.key):
            self.actions.end(episode, now)
            self.episodes.drop(watch.key, device)
        # The earliest that it can be due. Later messages need not move the timer, which is checked when due.
        self.timers.set((watch.key, device or ""), now + watch.rule.silence + 1)

    def set_timer(self, watch: Watch, device: str | None, now: int) -> None:
        self.timers.set((watch.key, device or ""), self.arrival_due(watch, device, now))

    def arrival_due(self, watch: Watch, device: str | None, now: int) -> int:
        since = self.quiet_since(watch, device)
        if since is None or watch.key in self.episodes.of(device):
            return NEVER
        return self._deadline(watch, since, watch.rule.silence + watch.max_delay + 1, now)

    def run_due(self, watch: Watch, device: str | None, now: int) -> None:
        since = self.quiet_since(watch, device)
        assert since is not None
        episode = self.episodes.edit(watch.key, device)
        episode.since = since
        if self._condition_allows(watch, device, now):
            episode.event_fired = self._deadline(watch, since, watch.rule.silence + 1, now) - 1
            episode.event_id = self.actions.fire(watch, device, since, episode.event_fired, now, Cause())
            episode.is_open = True

    def still_holds(self, watch: Watch, device: str | None, now: int) -> bool:
        since = self.quiet_since(watch, device)
        return (
            since is not None
            and now - since > watch.rule.silence
            and self._condition_allows(watch, device, now)
        )

    def devices(self, watch: Watch) -> list[str | None]:
        """Those heard, and those expected."""
        heard = watch.devices()
        known = set(heard)
        return [*heard, *(device for device in sorted(self.listed) if device not in known)]

    def quiet_since(self, watch: Watch, device: str | None) -> int | None:
        heard = watch.heard(device)
        if heard is not None:
            return heard
        listed = self.listed.get(device or "", {})
        keys = [pulsar_name(topic.settings.name) for topic in watch.fields]
        return min((listed[key] for key in keys if key in listed), default=None)

    def _deadline(self, watch: Watch, since: int, length: int, now: int) -> int:
        return self.outages.deadline(since, length, [topic.settings.name for topic in watch.fields], now)

    def _condition_allows(self, watch: Watch, device: str | None, now: int) -> bool:
        if watch.rule.condition is None:
            return True
        result = watch.rule.condition.evaluate(watch.values(device, watch.clock(device, now), Cause()))
        if type(result) is Unknown:
            self.actions.count_unknown(watch.key, result)
        return bool(result)  # an Unknown is truthy: only false stops the firing
