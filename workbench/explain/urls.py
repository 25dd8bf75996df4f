from django.urls import path

from workbench.explain import views
from workbench.explain.api import ExplainView

urlpatterns = [
    path("admin/explain/", views.why_not, name="explain"),
    path("admin/events/<int:pk>/", views.show_event, name="explain-event"),
    path("admin/events/<int:pk>/replay/", views.replay_event, name="explain-event-replay"),
    path("api/explain/", ExplainView.as_view(), name="explain-api"),
]
