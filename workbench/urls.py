from django.urls import include, path

from workbench.bridge.api import bridge
from workbench.health.views import metrics, readyz

urlpatterns = [
    path("readyz", readyz, name="readyz"),
    path("metrics", metrics, name="metrics"),
    path("api/bridge/", bridge, name="bridge"),
    path("", include("telemetry.cache.urls")),
    path("", include("workbench.editor.urls")),
    path("", include("workbench.explain.urls")),
    path("", include("workbench.pages.urls")),
    path("", include("workbench.weekly.urls")),
]
