from data_collection.factories import factories
from infrastructure.outbox.models import Delivery
from tests.workbench.editor.test_preview import CSV, on_file, preview  # noqa: F401


def test_a_preview_counts_the_messages_that_would_have_gone_out(preview):  # noqa: F811
    assert "Unacknowledged" not in preview(**on_file(CSV))
    factories.DeviceFactory(name="r1", attributes={"site": "north"})
    factories.NotificationFactory(name="North", where="site:north", repeat="4s", group_for="0s")
    factories.NotificationFactory(name="South", where="site:south")
    factories.NotificationFactory(name="Manager", level="critical", on_end=False)
    assert "that is 4 messages to North " in preview(**on_file(CSV))
    assert "4 messages to North, 1 message to Manager" in preview(**on_file(CSV), level="critical")
    assert not Delivery.objects.exists()
