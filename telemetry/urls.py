from rest_framework.routers import SimpleRouter

from telemetry.api.devices import DeviceViewSet
from telemetry.api.rejected_messages import RejectedMessageViewSet
from telemetry.api.topics import TopicViewSet
from telemetry.api.zones import ZoneViewSet

router = SimpleRouter()
router.register("api/topics", TopicViewSet)
router.register("api/devices", DeviceViewSet)
router.register("api/zones", ZoneViewSet)
router.register("api/rejected_messages", RejectedMessageViewSet)

urlpatterns = router.urls
