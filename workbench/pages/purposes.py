"""What an empty list says of the things that belong in it."""

PURPOSES = {
    "access.token": "A token lets a device publish, or a program use the API.",
    "boards.board": "A board is a saved set of charts, with open events and a map. The Charts page saves one.",
    "changes.rulechange": "Each change to a rule is listed here, with who made it.",
    "data_collection.conditionvariable": "A variable gives a topic's field a name that a condition can use.",
    "data_collection.event": "An event is recorded when a trigger fires.",
    "data_collection.eventtype": "A type gives events a name and a level. Each trigger gets one by itself.",
    "data_collection.pose": "A trigger records a pose by sending requested data to /api/poses/.",
    "data_collection.requesteddata": "What a trigger adds to its event, or posts to a URL, when it fires.",
    "data_collection.trigger": "A trigger watches a topic's fields, and fires when its condition is true.",
    "generators.generator": "A generator makes messages, so that you can test rules without the hardware.",
    "mqtt.broker": "Tidegate subscribes to a broker, and takes its messages as any others.",
    "notifications.mute": "A mute stops the notifications of a trigger or a device for a while.",
    "notifications.notification": "A notification tells someone about events, by chat, email or push.",
    "outbox.delivery": "Each webhook and notification is listed here, with how it went.",
    "streams.stream": "A stream sums up a topic in windows of time, such as each robot's mean by the minute.",
    "telemetry.device": "A device needs settings only to have attributes, to be expected, or to be retired.",
    "telemetry.rejectedmessage": "A message that cannot be used is listed here, with the reason.",
    "telemetry.topic": "A topic appears with its first message. The home page shows how to send one.",
    "telemetry.zone": 'A zone is an area that a condition can test, as in inside(lat, lon, "yard").',
}
