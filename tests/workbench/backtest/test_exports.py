"""Files as loggers and platforms export them. In each, the temperature of "a" is high from 10:00 to 10:02."""

import json

import pytest

from infrastructure.errors import InputError

READINGS = [
    (minute, name, 35.5 if name == "a" and minute < 2 else 20.5) for minute in range(4) for name in "ab"
]
BY_DEVICE = sorted(READINGS, key=lambda reading: reading[1])
ALONE = [reading for reading in READINGS if reading[1] == "a"]


def at(minute):
    return f"2026-01-25T10:0{minute}:00Z"


def lines(header, row, readings=READINGS):
    return "\n".join([*header, *(row(*reading) for reading in readings)])


def influx(field, value):
    header = [
        "#group,false,false,false,false,true,true,true",
        "#datatype,string,long,dateTime:RFC3339,double,string,string,string",
        "#default,_result,,,,,,",
        ",result,table,_time,_value,_field,_measurement,room",
    ]
    return lines(header, lambda m, name, t: f",,0,{at(m)},{value(t)},{field},air,{name}", BY_DEVICE)


EXPORTS = {
    "Campbell, two files joined": (
        "AirTC",
        None,
        "\n".join(
            lines(
                [
                    '"TOA5","Ridge","CR1000X"',
                    '"TIMESTAMP","RECORD","AirTC"',
                    '"TS","RN","Deg C"',
                    '"","","Smp"',
                ],
                lambda m, _, t: f'"2026-01-25 10:0{m}:00",{m},{t}',
                part,
            )
            for part in (ALONE[:2], ALONE[2:])
        ),
    ),
    "HOBOware": (
        "Temp, °C",
        None,
        lines(
            ['"Plot Title: pond"', '"#","Date Time, GMT+01:00","Temp, °C","Stopped"'],
            lambda m, _, t: f"{m + 1},01/25/26 11:0{m}:00 AM,{t},",
            ALONE,
        ),
    ),
    "Home Assistant's history": (
        "state",
        "a",
        json.dumps(
            [
                [
                    {"entity_id": name, "state": str(t), "last_changed": at(m)}
                    for m, name, t in READINGS
                    if name == one
                ]
                for one in "ab"
            ]
        ),
    ),
    "Traccar's positions": (
        "attributes.temp1",
        "97",
        json.dumps(
            [
                {
                    "id": n,
                    "deviceId": ord(name),
                    "serverTime": at(9),
                    "fixTime": at(m),
                    "attributes": {"temp1": t},
                }
                for n, (m, name, t) in enumerate(BY_DEVICE)
            ]
        ),
    ),
    "The Things Stack's storage": (
        "result.uplink_message.decoded_payload.t",
        "a",
        lines(
            [],
            lambda m, name, t: json.dumps(
                {
                    "result": {
                        "end_device_ids": {"device_id": name, "dev_eui": "70B3D57ED0000001"},
                        "received_at": at(m),
                        "uplink_message": {"f_cnt": m, "decoded_payload": {"t": t}},
                    }
                }
            ),
        ),
    ),
    "ChirpStack's events, newest first": (
        "object.t",
        "a",
        json.dumps(
            [
                {
                    "deduplicationId": f"{m}{name}",
                    "time": at(m),
                    "deviceInfo": {"devEui": name},
                    "object": {"t": t},
                }
                for m, name, t in READINGS[::-1]
            ],
            indent=2,
        ),
    ),
    "InfluxDB": ("t", "room=a", influx("hum", lambda t: 50) + "\n\n" + influx("t", str)),
}


def events(backtest, content, field, topic="{}"):
    variables = f'{{t: "/m.{field}"}}'
    trigger = f"{{key: hot, variables: {variables}, condition: t > 30, hold: 30s}}"
    rules = f"topics: {{/m: {topic}}}\ntriggers: [{trigger}]"
    found = backtest(rules, "log.txt", "--format", "jsonl", log_txt=content).records
    return [(event["device"], event["start"], event["end"]) for event in found]


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_gives_its_event_with_no_settings(backtest, name):
    field, device, content = EXPORTS[name]
    assert events(backtest, content, field) == [(device, at(0), at(2))]


@pytest.mark.parametrize(
    ("each", "content"),
    [
        (
            "rows",
            {"gateway": "g", "rows": [{"device": name, "ts": at(m), "t": t} for m, name, t in BY_DEVICE]},
        ),
        ('"*"', {one: [{"ts": at(m), "t": t} for m, name, t in READINGS if name == one] for one in "ab"}),
    ],
)
def test_each_makes_a_row_of_each_item(backtest, each, content):
    assert events(backtest, json.dumps(content), "t", f"{{each: {each}}}") == [("a", at(0), at(2))]


def test_no_rule_sees_half_of_an_influxdb_point(backtest):
    content = influx("t", str) + "\n\n" + influx("u", str)
    rules = "triggers: [{key: torn, variables: {t: /m.t, u: /m.u}, condition: t != u}]"
    assert backtest(rules, "log.csv", "--format", "jsonl", log_csv=content).records == []
    assert len(backtest(rules.replace("!=", "=="), "log.csv", "--format", "jsonl").records) == len(READINGS)


def test_one_field_of_two_influxdb_measurements_is_not_mixed(backtest):
    content = influx("t", str) + "\n\n" + influx("t", str).replace(",air,", ",water,")
    with pytest.raises(InputError, match='"air" and "water" both have "t"'):
        events(backtest, content, "t")


@pytest.mark.parametrize(
    ("trigger", "is_refused"),
    [
        ("variables: {t: /m.t}, condition: t > 30", False),
        ("variables: {t: /m.t}, condition: t > 30, hold: 1m", True),
        ("variables: {t: /m.t}, condition: t > prev(t)", True),
        ("variables: {t: /m.t, most: $DEVICE$.most}, condition: t > most", True),
    ],
)
def test_a_doubt_about_the_device_stops_a_rule_that_depends_on_it(backtest, trigger, is_refused):
    rules, log = (
        f"triggers: [{{key: k, {trigger}}}]",
        lines(["ts,unit_no,t"], lambda m, name, _: f"{at(m)},{name},1"),
    )
    if is_refused:
        with pytest.raises(InputError, match='--device-field "unit_no"'):
            backtest(rules, "log.csv", log_csv=log)
    assert (
        "8 messages"
        in backtest(rules, "log.csv", *["--device-field", "unit_no"] * is_refused, log_csv=log).out
    )
