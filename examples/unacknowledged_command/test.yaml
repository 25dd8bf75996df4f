- name: an acknowledgement in time is no event
  rules: rules.yaml
  messages:
    - [0, /robot/order, {device: r1, id: 1}]
    - [4, /robot/ack, {device: r1, id: 1}]
  until: 60
  expect: []

- name: a late acknowledgement ends the event
  rules: rules.yaml
  messages:
    - [0, /robot/order, {device: r1, id: 1}]
    - [1, /robot/ack, {device: r1, id: 1}]
    - [20, /robot/order, {device: r1, id: 2}]
    - [28, /robot/ack, {device: r1, id: 2}]
  expect: [{device: r1, start: 20, fired: 25, end: 28, metadata: {command: 2}}]

- name: a robot that has never acknowledged anything fires too
  rules: rules.yaml
  messages:
    - [0, /robot/order, {device: r1, id: 1}]
    - [0, /robot/order, {device: r2, id: 1}]
    - [1, /robot/ack, {device: r1, id: 1}]
  until: 60
  expect: [{device: r2, fired: 5, end: null}]
