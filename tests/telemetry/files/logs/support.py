import json
import math
from collections import defaultdict

from telemetry.files.options import Target
from telemetry.files.recording import Recording
from telemetry.topics import TopicSettings

START = 1_767_225_600 * 10**9


def targets(**fields):
    """`BARO__1=["Alt"]` reads Alt of /BARO/1."""
    named = {f"/{name.replace('__', '/')}": own for name, own in fields.items()}
    return {name: Target(TopicSettings(name), frozenset(own)) for name, own in named.items()}


def read(path, targets=None):
    """The recording, and by topic the time and payload of each message, without what the reader adds."""
    topics, times = defaultdict(list), []
    with Recording(None, targets) as recording:
        recording.add(path, lambda: Target(TopicSettings("/m")))
        for batch in recording.batches():
            times += batch.received
            settings = recording.topics[batch.topic]
            for time, payload in zip(batch.received, batch.payloads, strict=True):
                if recording.logs:
                    assert payload.pop(settings.device_field) == recording.name
                    assert payload.pop(settings.time_field) == time
                topics[batch.topic].append((time, comparable(payload)))
    assert times == sorted(times)
    return recording, dict(topics)


def comparable(value):
    if isinstance(value, dict):
        return {name: comparable(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return list(map(comparable, value))
    return "NaN" if isinstance(value, float) and math.isnan(value) else value


def notes(recording):
    return " ".join(recording.notes)


def write_json_mcap(path, messages, **options):
    """Of (seconds, topic, payload)."""
    from mcap.writer import Writer

    with open(path, "wb") as file:
        writer, channels = Writer(file, **options), {}
        writer.start()
        for seconds, topic, payload in messages:
            if topic not in channels:
                channels[topic] = writer.register_channel(topic, "json", 0)
            data = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
            writer.add_message(channels[topic], START + int(seconds * 10**9), data, publish_time=1)
        writer.finish()
    return path


def ulog2csv(log, folder, topics=None):
    from pyulog.ulog2csv import convert_ulog2csv

    folder.mkdir()
    convert_ulog2csv(str(log), topics, str(folder), ",", None, None)
    return folder
