- name: 900 W is weak on the sunny roof, and usual in the cloudy field
  rules: rules.yaml
  messages:
    - [0, /inverter, {device: roof-1, watts: 3000}]
    - [0, /inverter, {device: roof-3, watts: 3100}]
    - [0, /inverter, {device: roof-2, watts: 900}]
    - [0, /inverter, {device: field-1, watts: 950}]
    - [0, /inverter, {device: field-2, watts: 900}]
    - [400, /inverter, {device: roof-2, watts: 2900}]
  expect: [{device: roof-2, start: 0, fired: 300, end: 400}]

- name: a cloud that one reports first is no event
  rules: rules.yaml
  messages:
    - [0, /inverter, {device: field-1, watts: 3000}]
    - [30, /inverter, {device: field-2, watts: 500}]
    - [60, /inverter, {device: field-1, watts: 520}]
    - [90, /inverter, {device: field-2, watts: 500}]
  until: 600
  expect: []
