from django.apps import AppConfig


class MqttConfig(AppConfig):
    name = "telemetry.mqtt"
    verbose_name = "MQTT"
