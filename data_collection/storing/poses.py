"""Making poses from payloads, by the rules of POST /api/poses/."""

from functools import cache
from typing import Any

from django.core.exceptions import ValidationError as ModelRefusal
from rest_framework.exceptions import ValidationError
from rest_framework.serializers import as_serializer_error

from data_collection.api.poses import PoseSerializer
from data_collection.models import Pose, PoseSource
from infrastructure.errors import InputError


class PoseReader:
    """For one transaction. It builds the serializer once and looks each source and trial up once."""

    def __init__(self) -> None:
        self._serializer = PoseSerializer()
        source: Any = self._serializer.fields["pose_source"]
        source.queryset = PoseSource.objects.select_for_update(no_key=True)  # it must last until the commit
        _remember(source)
        _remember(self._serializer.fields["trial"])

    def read(self, payload: dict[str, Any], *, simulated: bool) -> Pose:
        """An unsaved pose, or an InputError."""
        try:
            pose = Pose(**self._serializer.run_validation(payload), simulated=simulated)
            pose.full_clean(
                exclude=["pose_source", "trial"], validate_unique=False, validate_constraints=False
            )
        except (ValidationError, ModelRefusal) as refusal:
            errors = as_serializer_error(refusal)
            raise InputError(" ".join(f"{name}: {found[0]}" for name, found in errors.items())) from None
        return pose


def _remember(link: Any) -> None:
    look_up, remembered = link.to_internal_value, cache(link.to_internal_value)
    link.to_internal_value = lambda url: remembered(url) if type(url) in (str, int) else look_up(url)
