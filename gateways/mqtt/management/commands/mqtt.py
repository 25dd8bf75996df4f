import signal
from typing import Any

from telemetry.bus.pairing import PublishingCommand, watch_pairing


class Command(PublishingCommand):
    help = "Takes messages from the MQTT brokers. A second one stands by, and takes over if the first stops."

    def handle(self, **options: Any) -> None:
        from gateways.mqtt.process import MqttProcess

        watch_pairing()
        process = MqttProcess()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, process.request_stop)
        process.run()
