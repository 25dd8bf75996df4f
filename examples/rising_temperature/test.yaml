- name: two degrees a minute fires after a minute, and ends when the temperature levels off
  rules: rules.yaml
  messages:
    - [0, /battery/status, {device: p1, temp: 30}]
    - [30, /battery/status, {device: p1, temp: 31}]
    - [60, /battery/status, {device: p1, temp: 32}]
    - [90, /battery/status, {device: p1, temp: 33}]
    - [120, /battery/status, {device: p1, temp: 33.3}]
    - [150, /battery/status, {device: p1, temp: 33.3}]
    - [210, /battery/status, {device: p1, temp: 33.3}]
  expect: [{device: p1, start: 30, fired: 90, end: 150}]

- name: one jump is no trend
  rules: rules.yaml
  messages:
    - [0, /battery/status, {device: p1, temp: 30}]
    - [30, /battery/status, {device: p1, temp: 36}]
    - [60, /battery/status, {device: p1, temp: 30}]
  until: 300
  expect: []
