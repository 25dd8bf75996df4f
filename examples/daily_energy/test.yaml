- name: a reset loses nothing, and the day ends at midnight in Berlin
  rules: rules.yaml
  messages:
    - ["2026-01-05T20:00:00Z", /plant/meter, {machine: p1, wh: 1000000}]
    - ["2026-01-05T21:00:00Z", /plant/meter, {machine: p1, wh: 1001000}]
    - ["2026-01-05T22:00:00Z", /plant/meter, {machine: p1, wh: 500}]
    - ["2026-01-05T23:30:00Z", /plant/meter, {machine: p1, wh: 2500}]
  expect:
    - {stream: daily, time: "2026-01-04T23:00:00Z", fields: {kwh: 1.5}}
    - {stream: daily, time: "2026-01-05T23:00:00Z", fields: {kwh: 2.0}}
    - {trigger: heavy_hour, fired: "2026-01-05T23:30:00Z"}
