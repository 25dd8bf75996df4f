from importlib.util import find_spec

from django.conf import settings
from django.contrib import admin
from django.urls import include, path
from django.views.generic import RedirectView
from drf_spectacular.views import SpectacularAPIView

from config import views

admin.autodiscover()

handler400 = views.bad_request
handler404 = views.not_found

urlpatterns = [
    *(path("", include(f"{app}.urls")) for app in settings.TIDEGATE_APPS if find_spec(f"{app}.urls")),
    path("healthz", views.healthz, name="healthz"),
    path("api/schema/", SpectacularAPIView.as_view(), name="schema"),
    path("api/docs/", views.ApiPage.as_view(url_name="schema"), name="api-docs"),
    path("admin/", admin.site.urls),
    path("", RedirectView.as_view(pattern_name="admin:index")),
]
