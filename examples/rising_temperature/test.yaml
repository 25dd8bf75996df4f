- name: two degrees a minute fires, and ends when the temperature levels off
  rules: rules.yaml
  messages:
    - [0, /battery/status, {device: p1, temp: 30}]
    - [30, /battery/status, {device: p1, temp: 31}]
    - [60, /battery/status, {device: p1, temp: 32}]
    - [90, /battery/status, {device: p1, temp: 33}]
    - [120, /battery/status, {device: p1, temp: 34}]
    - [150, /battery/status, {device: p1, temp: 35}]
    - [180, /battery/status, {device: p1, temp: 36}]
    - [210, /battery/status, {device: p1, temp: 36}]
    - [240, /battery/status, {device: p1, temp: 36}]
    - [270, /battery/status, {device: p1, temp: 36}]
  expect: [{device: p1, start: 120, fired: 180, end: 270}]

- name: one jump is no trend
  rules: rules.yaml
  messages:
    - [0, /battery/status, {device: p1, temp: 30}]
    - [60, /battery/status, {device: p1, temp: 30}]
    - [90, /battery/status, {device: p1, temp: 30}]
    - [120, /battery/status, {device: p1, temp: 36}]
    - [150, /battery/status, {device: p1, temp: 30}]
    - [170, /battery/status, {device: p1, temp: 30}]
  until: 300
  expect: []
