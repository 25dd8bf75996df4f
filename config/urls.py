from importlib.util import find_spec

from django.conf import settings
from django.contrib import admin
from django.urls import include, path

urlpatterns = [
    *(path("", include(f"{app}.urls")) for app in settings.TIDEGATE_APPS if find_spec(f"{app}.urls")),
    path("admin/", admin.site.urls),
]
