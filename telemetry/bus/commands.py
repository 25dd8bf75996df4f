from infrastructure.database import ServiceCommand, once_reachable
from telemetry.bus.pairing import pair_with_bus


class PublishingCommand(ServiceCommand):
    """A service that takes or makes messages. It does not start on a bus that nothing would read."""

    def prepare(self) -> None:
        super().prepare()
        once_reachable(pair_with_bus)
