from rest_framework.routers import SimpleRouter

from infrastructure.outbox.api import DeliveryViewSet

router = SimpleRouter()
router.register("api/deliveries", DeliveryViewSet)
urlpatterns = router.urls
