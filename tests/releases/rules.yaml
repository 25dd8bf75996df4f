topics:
  /freezer: {device_field: device, time_field: none, retention: forever}
  /door: {device_field: device, time_field: none, retention: forever}
  /meter: {device_field: device, time_field: ts, retention: forever}
  /beacon: {device_field: device, time_field: none, retention: forever}
  /tank: {device_field: device, time_field: none, retention: forever}
  /well: {device_field: device, time_field: none, retention: forever}
  /fan: {device_field: device, time_field: none, retention: forever}
  /gate: {device_field: device, time_field: none, retention: forever}
  /command: {device_field: device, time_field: none, retention: forever}
  /ack: {device_field: device, time_field: none, retention: forever}
  /plant/pump: {retention: forever}
  /counter: {retention: forever}
  /tally: {retention: forever}
event_types:
  - {name: Door open, level: warning}
  - {name: Flood, level: warning}
devices:
  f1: {max_temp: -15}
  w1: {site: north, max_depth: 1}
  w2: {site: south, max_depth: 3}
schedules:
  office: {timezone: Europe/Oslo, times: ["Mon-Fri 08:00-17:00"]}
zones:
  yard: {type: Polygon, coordinates: [[[10.70, 59.90], [10.72, 59.90], [10.72, 59.91], [10.70, 59.91]]]}
triggers:
  - key: warm
    variables: {temp: /freezer.temp, limit: $DEVICE$.max_temp}
    condition: temp > default(limit, -10)
    clear: temp < -18
  - {key: thawed, variables: {temp: /freezer.temp}, condition: temp > 0, hold: 10m}
  - {key: jump, variables: {level: /freezer.level}, condition: level - prev(level) == 7}
  - {key: faults, variables: {fault: /freezer.fault}, condition: fault, count: 3, within: 36500d}
  - {key: knock, variables: {knock: /door.knock}, condition: knock, cooldown: 1h}
  - {key: ajar, variables: {ajar: /door.ajar}, condition: ajar, fire: once, cooldown: 20m}
  - {key: jammed, variables: {jammed: /door.jammed}, condition: jammed, clear_hold: 5m}
  - {key: runaway, variables: {bell: /door.bell}, condition: bell}
  - {key: quiet, variables: {volts: /beacon.volts}, silence: 5s}
  - {key: full, variables: {litres: /tank.litres}, condition: litres > 900, fire: once}
  - key: door
    variables: {open: /door.open}
    condition: open
    event_type: Door open
    requested_data:
      - {destination_url: "http://receiver.invalid/hook", payload: {device: /door.device}}
  - key: flood
    variables: {depth: /well.depth, limit: $DEVICE$.max_depth}
    condition: depth > limit
    levels: {critical: depth > 5}
    event_type: Flood
  - key: surge
    variables: {rpm: /fan.rpm}
    condition: sum_over(rpm, "10s") == 108 and median_over(rpm, "10s") == 1
    fire: every
  - key: after_hours
    variables: {open: /gate.open}
    condition: open and not during("office")
    clear: not open
  - key: unanswered
    variables: {sent: /command.number, answered: /ack.number}
    condition: sent is not None
    expect: answered is not None
    within: 1m
    match: [sent, answered]
notifications:
  - {name: Night shift, service_url: "json://receiver.invalid/notice", event_types: [Door open], group_for: 0s}
  - name: Crew
    service_url: json://receiver.invalid/crew
    event_types: [Flood]
    where: {site: north}
    group_by: [site]
    group_for: 0s
    repeat: 1h
  - {name: Manager, service_url: "json://receiver.invalid/manager", event_types: [Flood], after: 15m, group_for: 0s}
boards:
  - {name: Wells, period: 8h, where: {site: north}, charts: [/well.depth]}
streams:
  - CREATE STREAM usage INTO "/meter/hourly" ON SELECT sum(kwh), median(kwh) FROM "/meter" GROUP BY time(1h), device
generators:
  - key: counter
    kind: datagen
    topic: /counter
    seed: 1
    columns: {n: INTEGER}
    plan:
      - {rate: 10, limit: 40, fields: {n: {strategy: increment}}}
  - key: tally
    kind: script
    seed: 1
    channels: {output: /tally}
    script: |
      class Tally:
          def __init__(self):
              self.n = -1

          def generate(self):
              self.n += 1
              return [DataOut("output", {"n": self.n})]

          def future_generation_time(self):
              return 100 if self.n < 39 else None
  - key: warmth
    kind: records
    seed: 1
    every: 1s
    limit: 5
    asset_tags: {site: north}
    points: [temp]
    method: new_point
    value: {kind: range, min: 40, max: 90}
asset_models:
  Turbine: {points: [temp]}
assets:
  t1: {model: Turbine, tags: {site: north}}
mqtt:
  - {name: Depot, address: "mqtt://broker.invalid", subscriptions: ["fleet/{device}/temp"], is_active: false}
