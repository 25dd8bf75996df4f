"""The demo stays out of a user's own data."""

import pytest
from django.core.management import call_command

from data_collection.factories.factories import NotificationFactory, TopicFactory, TriggerFactory
from generators.models import Generator
from infrastructure.errors import InputError
from tests.support.services import wait_until


def test_by_default_the_demo_has_a_folder_of_its_own(system, tmp_path):
    del system.environment["TIDEGATE_HOME"]
    system.environment["XDG_DATA_HOME"] = str(data := tmp_path / "data")
    system.up("--demo")
    wait_until(lambda: '"demo_robots" is started' in system.output, "the demo")
    assert [folder.name for folder in data.iterdir()] == ["tidegate-demo"]
    assert f"TIDEGATE_HOME={data / 'tidegate-demo'}" in system.output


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
