"""Triggers that fire on a condition: `every`, and `once` with its holds. All on the device's clock."""

from bisect import insort

from data_collection.firing.actions import OVERRIDES, Actions
from data_collection.firing.episodes import Episode, Episodes
from data_collection.firing.watch import Cause, Watch
from data_collection.trigger_rule import EVERY
from telemetry.expressions import Expression, Unknown
from telemetry.timers import Timers
from telemetry.times import NEVER


class ConditionTriggers:
    def __init__(self, episodes: Episodes, actions: Actions, timers: Timers) -> None:
        self.episodes = episodes
        self.actions = actions
        self.timers = timers

    def evaluate(self, watch: Watch, device: str | None, at: int, now: int, cause: Cause) -> bool:
        """Returns false if it did nothing, and would do nothing again for the same result."""
        rule = watch.rule
        episode = self.episodes.of(device).get(watch.key)
        is_open = episode is not None and episode.is_open
        result = self._result(watch, is_open).evaluate(watch.values(device, at, cause))
        if type(result) is Unknown:
            self.actions.count_unknown(watch.key, result)
        elif episode and is_open:
            if not self._while_open(watch, device, episode, at, bool(result) == bool(rule.clear)):
                return False
        elif not result:
            if episode is None or episode.since is None:
                return False
            self._rest(watch, device)
        elif rule.fire == EVERY:
            if cause.retained:
                return True
            if self._counts(watch, device, at) and self._cooled(watch, device, at, cause.late):
                self.actions.fire(watch, device, at, at, now, cause)
            return True
        elif (episode is None or episode.since is None) and self._counts(watch, device, at):
            episode = self.episodes.edit(watch.key, device)
            episode.since = episode.checked = at
            if self._fires_at(watch, episode) <= at:
                self._open(watch, device, episode, at, now, cause)
            else:
                episode.overrides = {name: cause.payload[name] for name in OVERRIDES if name in cause.payload}
                episode.depth = cause.depth
        self.set_timer(watch, device)
        return True

    def run_due(self, watch: Watch, device: str | None, until: int, now: int) -> None:
        """Runs what is due by `until` on the device's clock."""
        while (episode := self.episodes.of(device).get(watch.key)) and self.due(
            watch, device, episode
        ) <= until:
            ends_at, stale_at = self._hold_ends(watch, episode), self._stale_at(watch, device, episode)
            self.episodes.edit(watch.key, device)
            if stale_at <= ends_at:
                self._check_ages(watch, device, episode, stale_at)
            elif episode.clearing is not None:
                self.actions.end(episode, episode.clearing)
                self._rest(watch, device)
            else:
                cause = Cause(payload=episode.overrides, depth=episode.depth)
                self._open(watch, device, episode, ends_at, now, cause)

    def due(self, watch: Watch, device: str | None, episode: Episode) -> int:
        ends_at = self._hold_ends(watch, episode)
        return ends_at if ends_at == NEVER else min(ends_at, self._stale_at(watch, device, episode))

    def arrival_due(self, watch: Watch, device: str | None) -> int:
        episode = self.episodes.of(device).get(watch.key)
        due = self.due(watch, device, episode) if episode else NEVER
        return due if due == NEVER else watch.arrival_of(device, due)

    def set_timer(self, watch: Watch, device: str | None) -> None:
        self.timers.set((watch.key, device or ""), self.arrival_due(watch, device))

    @staticmethod
    def _result(watch: Watch, is_open: bool) -> Expression:
        expression = (is_open and watch.rule.clear) or watch.rule.condition
        assert expression
        return expression

    def _while_open(
        self, watch: Watch, device: str | None, episode: Episode, at: int, is_clear: bool
    ) -> bool:
        if not is_clear and episode.clearing is None:
            return False
        self.episodes.edit(watch.key, device)
        retracted = episode.fired is not None and at < episode.fired
        if not is_clear:
            episode.clearing = None
        elif retracted or not watch.rule.clear_hold:
            self.actions.end(episode, at, retracted)
            self._rest(watch, device)
        elif episode.clearing is None:
            episode.clearing = episode.checked = at
        return True

    def _open(
        self, watch: Watch, device: str | None, episode: Episode, fired: int, now: int, cause: Cause
    ) -> None:
        assert episode.since is not None
        episode.event_id = self.actions.fire(watch, device, episode.since, fired, now, cause)
        episode.is_open = True
        episode.fired = episode.event_fired = fired

    def _rest(self, watch: Watch, device: str | None) -> None:
        """Forgets the episode, but for what the cooldown and the count need."""
        ended = self.episodes.edit(watch.key, device)
        self.episodes.drop(watch.key, device)
        if (watch.rule.cooldown and ended.fired is not None) or ended.counted:
            kept = self.episodes.edit(watch.key, device)
            kept.fired, kept.counted = ended.fired, ended.counted

    def _counts(self, watch: Watch, device: str | None, at: int) -> bool:
        """Counts a true evaluation, and says whether it is the one that fires."""
        if not watch.rule.count:
            return True
        counted = self.episodes.edit(watch.key, device).counted
        insort(counted, at)
        while counted[0] < counted[-1] - watch.rule.within:
            del counted[0]
        if len(counted) < watch.rule.count:
            return False
        counted.clear()
        return True

    def _cooled(self, watch: Watch, device: str | None, at: int, late: bool) -> bool:
        """For `every`. A backfill has a cooldown of its own, so that it hides no live firing."""
        cooldown = watch.rule.cooldown
        if not cooldown:
            return True
        episode = self.episodes.edit(watch.key, device)
        if any(
            last is not None and abs(at - last) < cooldown for last in (episode.fired, episode.fired_late)
        ):
            return False
        if late:
            episode.fired_late = at
        else:
            episode.fired = at
        return True

    @staticmethod
    def _fires_at(watch: Watch, episode: Episode) -> int:
        assert episode.since is not None
        held = episode.since + watch.rule.hold
        cooling = watch.rule.cooldown and episode.fired is not None
        return max(held, (episode.fired or 0) + watch.rule.cooldown) if cooling else held

    def _hold_ends(self, watch: Watch, episode: Episode) -> int:
        if episode.is_open:
            return NEVER if episode.clearing is None else min(NEVER, episode.clearing + watch.rule.clear_hold)
        return NEVER if episode.since is None else min(NEVER, self._fires_at(watch, episode))

    @staticmethod
    def _stale_at(watch: Watch, device: str | None, episode: Episode) -> int:
        """When the next of its values becomes older than `max_age`."""
        if not watch.rule.max_age:
            return NEVER
        moments = (stamp.time + watch.rule.max_age + 1 for stamp in watch.stamps(device))
        return min((moment for moment in moments if moment > episode.checked), default=NEVER)

    def _check_ages(self, watch: Watch, device: str | None, episode: Episode, at: int) -> None:
        episode.checked = at
        result = self._result(watch, episode.is_open).evaluate(watch.values(device, at, Cause()))
        wanted = bool(watch.rule.clear) if episode.is_open else True
        if type(result) is Unknown or bool(result) != wanted:
            if episode.is_open:
                episode.clearing = None
            else:
                self._rest(watch, device)
