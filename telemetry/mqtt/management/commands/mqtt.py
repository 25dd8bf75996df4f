import signal
from typing import Any

from telemetry.database import ServiceCommand


class Command(ServiceCommand):
    help = "Takes messages from the MQTT brokers. A second one stands by, and takes over if the first stops."

    def handle(self, **options: Any) -> None:
        from telemetry.mqtt.process import MqttProcess

        process = MqttProcess()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, process.request_stop)
        process.run()
