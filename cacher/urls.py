from django.urls import path

from cacher.publishing import publish_messages

urlpatterns = [path("api/publish/<path:topic>", publish_messages, name="publish")]
