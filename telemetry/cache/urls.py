from django.urls import path

from telemetry.cache.api import LatestView

urlpatterns = [path("api/topics/<int:pk>/latest/", LatestView.as_view(), name="topic-latest")]
