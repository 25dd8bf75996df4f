import pytest
from django.core.exceptions import ValidationError
from django.utils import timezone

from data_collection.factories import factories

pytestmark = pytest.mark.django_db


def test_a_notification_takes_event_types_as_rows_or_names():
    notification = factories.NotificationFactory(event_types=["Hot", factories.EventTypeFactory(name="Cold")])
    assert notification.to_rule().event_types == {"Hot", "Cold"}


def test_a_factory_refuses_what_the_admin_does():
    with pytest.raises(ValidationError, match="is not a placeholder"):
        factories.NotificationFactory(title="{devise}")


def test_a_mute_is_in_force_and_covers_a_triggers_every_device():
    mute = factories.MuteFactory(trigger=factories.TriggerFactory(key="hot"))
    assert (str(mute), mute.until > timezone.now()) == ("hot", True)
