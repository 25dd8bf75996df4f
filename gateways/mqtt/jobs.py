from infrastructure.times import SECOND
from infrastructure.worker.job import Job


def _mark_outages() -> None:
    from gateways.mqtt.outages import mark_unheld_sessions

    mark_unheld_sessions()


JOBS = [Job("mqtt.mark_outages", _mark_outages, every=2 * SECOND)]
