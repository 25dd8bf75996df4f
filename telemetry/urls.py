from rest_framework.routers import SimpleRouter

from telemetry.api import DeviceViewSet, RejectedMessageViewSet, ScheduleViewSet, TopicViewSet, ZoneViewSet

router = SimpleRouter()
router.register("api/topics", TopicViewSet)
router.register("api/devices", DeviceViewSet)
router.register("api/zones", ZoneViewSet)
router.register("api/schedules", ScheduleViewSet)
router.register("api/rejected_messages", RejectedMessageViewSet)

urlpatterns = router.urls
