from django.urls import path
from rest_framework.routers import SimpleRouter

from data_collection.notifications.acknowledging import acknowledge
from data_collection.notifications.api import MuteViewSet, NotificationViewSet

router = SimpleRouter()
router.register("api/notifications", NotificationViewSet)
router.register("api/mutes", MuteViewSet)

urlpatterns = [
    *router.urls,
    path("admin/events/<int:pk>/acknowledge/", acknowledge, name="event-acknowledge"),
]
