from rest_framework.routers import SimpleRouter

from data_collection.notifications.api import MuteViewSet, NotificationViewSet

router = SimpleRouter()
router.register("api/notifications", NotificationViewSet)
router.register("api/mutes", MuteViewSet)

urlpatterns = router.urls
