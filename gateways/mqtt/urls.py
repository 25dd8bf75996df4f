from rest_framework.routers import SimpleRouter

from gateways.mqtt.api import BrokerViewSet, SubscriptionViewSet

router = SimpleRouter()
router.register("api/mqtt_brokers", BrokerViewSet)
router.register("api/mqtt_subscriptions", SubscriptionViewSet)

urlpatterns = router.urls
