from django.apps import AppConfig


class MqttConfig(AppConfig):
    name = "gateways.mqtt"
    verbose_name = "MQTT"
