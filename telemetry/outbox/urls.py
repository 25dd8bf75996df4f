from rest_framework.routers import SimpleRouter

from telemetry.outbox.api import DeliveryViewSet

router = SimpleRouter()
router.register("api/deliveries", DeliveryViewSet)
urlpatterns = router.urls
