"""Takes messages and timers to the triggers that they concern."""

from data_collection.firing.actions import Actions
from data_collection.firing.calm import CalmPlan
from data_collection.firing.conditions import ConditionTriggers
from data_collection.firing.episodes import Episodes
from data_collection.firing.gates import Gates
from data_collection.firing.silence import SilenceTriggers
from data_collection.firing.watch import Cause, Surroundings, Watch
from data_collection.trigger_rule import EVERY
from telemetry.outages import Outages
from telemetry.timers import Timers
from telemetry.times import EARLIEST, NEVER
from telemetry.tracks import Reading, Stamp, TopicTracks, Track


class Triggers:
    def __init__(
        self, surroundings: Surroundings, actions: Actions, outages: Outages, shortcuts: bool
    ) -> None:
        self.surroundings = surroundings
        self.actions = actions
        self.shortcuts = shortcuts
        self.episodes = Episodes()
        self.timers = Timers()
        self.conditions = ConditionTriggers(self.episodes, actions, self.timers)
        self.silences = SilenceTriggers(self.episodes, actions, self.timers, outages)
        self.watches: dict[str, Watch] = {}
        self._by_topic: dict[TopicTracks, list[Watch]] = {}
        self._plans: dict[TopicTracks, CalmPlan] = {}

    def install(self, watches: list[Watch]) -> None:
        self.watches = {watch.key: watch for watch in watches}
        self._by_topic = {}
        for watch in watches:
            for topic in watch.fields:
                self._by_topic.setdefault(topic, []).append(watch)
        for topic in list(self._plans):
            self.replan(topic)

    def watching(self, topic: TopicTracks) -> list[Watch]:
        return self._by_topic.get(topic, [])

    def plan(self, topic: TopicTracks) -> CalmPlan:
        if topic not in self._plans:
            self._plans[topic] = CalmPlan(topic, Gates(topic, self.watching(topic), self.shortcuts))
        return self._plans[topic]

    def replan(self, topic: TopicTracks) -> None:
        self._plans.pop(topic, None)
        for track in topic.tracks.values():
            track.calm = None

    def take(self, topic: TopicTracks, track: Track, stamp: Stamp, cause: Cause) -> None:
        """A message that is not late."""
        device, now, carried = track.device, stamp.received, cause.carried
        plan = self.plan(topic)
        watches = plan.gates.watches
        episodes = self.episodes.of(device)
        active = [watches[key] for key in sorted(episodes) if key in watches] if episodes else []
        for watch in active:
            if not watch.rule.silence and not watch.fields[topic].isdisjoint(carried):
                self._run_due(watch, device, stamp.time, now)
        topic.store(track, cause.payload, carried, stamp)
        track.calm = None
        candidates = self._candidates(plan, track, cause, active)
        stirred = False
        for watch in candidates:
            if watch.fields[topic].isdisjoint(carried):
                continue
            if device is None and len(watch.fields) > 1:
                self._take_shared(watch, topic, stamp.time, now, cause)
                stirred = True
            elif watch.rule.silence:
                self.silences.hear(watch, device, now)
            else:
                stirred |= self._evaluate(watch, device, stamp.time, now, cause)
        for key in plan.supplies:
            self.stir(watches[key], device)
        if not stirred and self.shortcuts:
            track.calm = plan.calm(track, candidates, cause)

    def take_late(self, topic: TopicTracks, track: Track, time: int, now: int, cause: Cause) -> None:
        track.calm = None
        for field in cause.carried:
            track.readings.setdefault(field, Reading(None, None)).heard_late = now
        for watch in self._candidates(self.plan(topic), track, cause, []):
            if watch.fields[topic].isdisjoint(cause.carried):
                continue
            if watch.rule.silence:
                self.silences.hear(watch, track.device, now)
            elif watch.rule.fire == EVERY:
                for device in watch.devices(apart_from=topic) if track.device is None else [track.device]:
                    self.conditions.evaluate(watch, device, time, now, cause)

    def set_back(self, topic: TopicTracks, track: Track, jump: int, now: int) -> None:
        """Follows a device's new clock, also on its other topics that have had no newer time since."""
        device = track.device
        since = track.behind[0] if track.behind and not track.trusts_next else EARLIEST
        watches = [
            self.watches[key] for key in self.episodes.of(device) if not self.watches[key].rule.silence
        ]
        before = [watch.clock(device, now) for watch in watches]
        for other in self.surroundings.topics.values() if device else [topic]:
            moved = other.tracks.get(device)
            if moved and (moved is track or (other.timed_by and moved.stamp.anchor < since)):
                moved.shift(jump)
                other.touched.add(moved)
        for watch, clock in zip(watches, before, strict=True):
            self.episodes.edit(watch.key, device).shift(watch.clock(device, now) - clock)
            self.conditions.set_timer(watch, device)

    def run_next_timer(self, now: int) -> None:
        key, name = self.timers.pop()
        watch, device = self.watches.get(key), name or None
        if watch is None:
            return
        silence = watch.rule.silence
        due = (
            self.silences.arrival_due(watch, device, now)
            if silence
            else self.conditions.arrival_due(watch, device)
        )
        if due > now:
            self.timers.set((key, name), due)
        elif silence:
            self.silences.run_due(watch, device, now)
            self.stir(watch, device)
        else:
            self._run_due(watch, device, watch.clock(device, now), now)
            self.conditions.set_timer(watch, device)

    def check(self, watch: Watch, device: str | None, now: int, cause: Cause) -> None:
        """Evaluates a condition at the device's clock."""
        at = watch.clock(device, now)
        self._evaluate(watch, device, at, now, cause)

    def end(self, key: str, device: str | None, now: int) -> None:
        """Ends an open event and forgets the episode, because its trigger, topic or device has changed."""
        episode = self.episodes.of(device)[key]
        watch = self.watches.get(key)
        if episode.is_open:
            self.actions.end(episode, watch.clock(device, now) if watch and not watch.rule.silence else now)
        self.episodes.drop(key, device)

    def stir(self, watch: Watch, device: str | None) -> None:
        """The device's next messages must be evaluated."""
        for topic in watch.fields:
            if track := topic.tracks.get(device):
                track.calm = None

    def _candidates(self, plan: CalmPlan, track: Track, cause: Cause, active: list[Watch]) -> list[Watch]:
        if track.device is None and plan.topic.has_devices:  # an event of no device, or a point with no tags
            return self.watching(plan.topic)
        return plan.gates.candidates(cause.carried, track, active)

    def _take_shared(self, watch: Watch, topic: TopicTracks, time: int, now: int, cause: Cause) -> None:
        if watch.rule.silence:
            self.silences.hear(watch, None, now)
            return
        for device in watch.devices(apart_from=topic):
            self.stir(watch, device)
            self._evaluate(watch, device, time if device is None else watch.clock(device, now), now, cause)

    def _evaluate(self, watch: Watch, device: str | None, time: int, now: int, cause: Cause) -> bool:
        if len(watch.fields) > 1 and (newest := watch.newest(device)):
            time = max(time, newest.time)
        stirred = self.conditions.evaluate(watch, device, time, now, cause)
        if stirred:
            self.stir(watch, device)
        return stirred

    def _run_due(self, watch: Watch, device: str | None, until: int, now: int) -> None:
        episode = self.episodes.of(device).get(watch.key)
        if episode and self.conditions.due(watch, device, episode) <= min(until, NEVER - 1):
            self.conditions.run_due(watch, device, until, now)
            self.stir(watch, device)
