"""The demo stays out of a user's own data."""

import pytest
from django.core.management import call_command

from data_collection.factories.factories import NotificationFactory, TopicFactory, TriggerFactory
from generators.models import Generator
from infrastructure.errors import InputError


@pytest.mark.parametrize("own", [TriggerFactory, TopicFactory, NotificationFactory])
def test_it_is_not_added_to_a_database_that_is_in_use(db, own):
    own()
    with pytest.raises(InputError, match="of your own"):
        call_command("demo")
    assert not Generator.objects.exists()


def test_what_is_tried_out_in_the_demo_does_not_lock_it(db):
    call_command("demo")
    TriggerFactory()
    Generator.objects.get().delete()
    call_command("demo")
    assert Generator.objects.get().status == "running"
