import pytest

from data_collection.notifications.models import Notification


@pytest.fixture
def notify(db, receiver):
    """Makes a notification that posts to the local receiver."""

    def create(scheme="json", **settings):
        url = f"{scheme}://127.0.0.1:{receiver.port}/hunter2"
        return Notification.objects.create(**{"name": "Night shift", "service_url": url} | settings)

    return create
