topics:
  /freezer: {device_field: device, time_field: none, retention: forever}
  /door: {device_field: device, time_field: none, retention: forever}
  /meter: {device_field: device, time_field: ts, retention: forever}
  /beacon: {device_field: device, time_field: none, retention: forever}
  /tank: {device_field: device, time_field: none, retention: forever}
  /plant/pump: {retention: forever}
  /counter: {retention: forever}
  /tally: {retention: forever}
event_types:
  - {name: Door open, level: warning}
devices:
  f1: {max_temp: -15}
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
notifications:
  - {name: Night shift, service_url: "json://receiver.invalid/notice", event_types: [Door open], group_for: 0s}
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
