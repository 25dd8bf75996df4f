from dataclasses import asdict
from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from gateways.mqtt.access import SECRETS
from gateways.mqtt.health import health_of
from gateways.mqtt.models import Broker, Subscription
from infrastructure.api.validated import ValidatedSerializer, ValidatedViewSet


class BrokerHealthSerializer(serializers.Serializer):
    state = serializers.ChoiceField(["off", "connecting", "connected", "failing"])
    problem = serializers.CharField()


class BrokerSerializer(ValidatedSerializer):
    health = serializers.SerializerMethodField()

    class Meta:
        model = Broker
        fields = [
            *("id", "url", "name", "address", "is_active", "protocol", "client_id", "username", "password"),
            *("ca_certificate", "client_certificate", "client_key", "connections", "subscriptions", "health"),
        ]
        read_only_fields = ["subscriptions"]
        extra_kwargs = {name: {"write_only": True, "trim_whitespace": False} for name in SECRETS}

    @extend_schema_field(BrokerHealthSerializer)
    def get_health(self, broker: Broker) -> dict[str, Any]:
        return asdict(health_of(broker))


class BrokerViewSet(ValidatedViewSet):
    queryset = Broker.objects.prefetch_related("subscriptions")
    serializer_class = BrokerSerializer
    filterset_fields = ["name", "is_active"]


class SubscriptionSerializer(ValidatedSerializer):
    class Meta:
        model = Subscription
        fields = ["id", "url", "broker", "filter", "topic"]


class SubscriptionViewSet(ValidatedViewSet):
    queryset = Subscription.objects.all()
    serializer_class = SubscriptionSerializer
    filterset_fields = ["broker"]
