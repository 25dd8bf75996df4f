from rest_framework import serializers, viewsets

from telemetry.models import RejectedMessage


class RejectedMessageSerializer(serializers.HyperlinkedModelSerializer):
    class Meta:
        model = RejectedMessage
        fields = ["id", "url", "topic", "received", "reason", "payload"]


class RejectedMessageViewSet(viewsets.ReadOnlyModelViewSet):
    queryset = RejectedMessage.objects.all()
    serializer_class = RejectedMessageSerializer
    filterset_fields = ["topic"]
