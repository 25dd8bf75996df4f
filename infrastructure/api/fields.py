"""Serializer fields for times, devices and links."""

from datetime import datetime
from typing import Any

from rest_framework import serializers

from infrastructure.errors import InputError
from infrastructure.times import parse_time, to_datetime


class MomentField(serializers.DateTimeField):
    """Takes whatever a message's time may be: ISO 8601, an epoch number or a ROS stamp."""

    def to_internal_value(self, value: Any) -> datetime:
        try:
            return to_datetime(parse_time(value))
        except InputError as mistake:
            raise serializers.ValidationError(mistake.message) from None


class NanosecondsField(serializers.DateTimeField):
    """Shows a moment that is stored as nanoseconds, with 0 for never."""

    def __init__(self) -> None:
        super().__init__(read_only=True, allow_null=True)

    def to_representation(self, value: Any) -> Any:
        return super().to_representation(to_datetime(value)) if value else None


class DeviceField(serializers.CharField):
    """Null where there is no device, which is stored as empty text."""

    def __init__(self) -> None:
        super().__init__(required=False, allow_null=True, allow_blank=True, trim_whitespace=False)

    def run_validation(self, *args: Any) -> str:
        return super().run_validation(*args) or ""

    def to_representation(self, value: Any) -> Any:
        return value or None


class LinkField(serializers.HyperlinkedRelatedField):
    """DRF's own lets the error for a malformed URL, such as `http://[`, through as a crash."""

    def to_internal_value(self, data: Any) -> Any:
        try:
            return super().to_internal_value(data)
        except ValueError:
            self.fail("no_match")
