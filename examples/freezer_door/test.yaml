- name: a door that stays open for five minutes fires, with the temperature
  rules: rules.yaml
  messages:
    - [0, /freezer/status, {device: f1, door_open: true, temp: -19}]
    - [240, /freezer/status, {device: f1, door_open: true, temp: -14}]
    - [600, /freezer/status, {device: f1, door_open: false, temp: -9}]
  until: 700
  expect: [{device: f1, start: 0, fired: 300, end: 600, metadata: {temp: -14}}]

- name: loading the freezer is no alarm
  rules: rules.yaml
  messages:
    - [0, /freezer/status, {device: f1, door_open: true}]
    - [200, /freezer/status, {device: f1, door_open: false}]
    - [260, /freezer/status, {device: f1, door_open: true}]
    - [400, /freezer/status, {device: f1, door_open: false}]
  expect: []

- name: a door that bounces is one event
  rules: rules.yaml
  messages:
    - [0, /freezer/status, {device: f1, door_open: true}]
    - [400, /freezer/status, {device: f1, door_open: false}]
    - [402, /freezer/status, {device: f1, door_open: true}]
  until: 1000
  expect: [{start: 0, end: null}]
