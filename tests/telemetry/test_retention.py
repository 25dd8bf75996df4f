import pytest
from django.core.exceptions import ValidationError

from infrastructure.errors import InputError
from infrastructure.times import SECOND
from telemetry.models import Topic
from tests.workbench.rules.test_applying import apply
from workbench.rules.exporting import export_rules

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize("retention", ["30", "0", "3600", "0d"])
def test_a_topic_refuses_a_retention_that_would_delete_its_history(retention):
    with pytest.raises(ValidationError, match="has a unit"):
        Topic.objects.create(name="/m", retention=retention)
    with pytest.raises(InputError, match=r'rules.yaml:3: topic "/m": A retention has a unit'):
        apply(f"topics:\n  /m:\n    retention: {retention}")


def test_a_stored_number_keeps_working():
    Topic.objects.create(name="/m")
    Topic._base_manager.update(retention="3600")
    apply(export_rules().replace("retention:", "max_delay: 1m\n    retention:"))
    assert (Topic.objects.get().max_delay, Topic.objects.get().kept_for) == ("1m", 3600 * SECOND)
