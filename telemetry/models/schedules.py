from django.db import models

from infrastructure.errors import InputError
from telemetry.models.named import NamedRule
from telemetry.schedules import ScheduleTimes


class Schedule(NamedRule):
    name = models.CharField(max_length=100, unique=True, help_text='As in during("name").')
    timezone = models.CharField("time zone", max_length=64, help_text="Such as Europe/Oslo, or UTC.")
    times = models.JSONField(default=list, blank=True, help_text='Such as ["Mon-Fri 08:00-17:00"].')

    def validate(self) -> None:
        if isinstance(self.times, str):
            self.times = [self.times]
        if not isinstance(self.times, list | tuple):
            raise InputError('The times are a list, such as ["Mon-Fri 08:00-17:00"].', "times")
        self.to_times()
        super().validate()

    def to_times(self) -> ScheduleTimes:
        return ScheduleTimes(self.name, self.timezone, tuple(self.times))
