from django.urls import path

from gateways import influx
from gateways.http import publish_messages

urlpatterns = [
    path("write", influx.write, name="influx-write"),
    path("api/v2/write", influx.write, {"second_version": True}, name="influx-write-v2"),
    path("api/publish/<path:topic>", publish_messages, name="publish"),
]
