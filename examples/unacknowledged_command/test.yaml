- name: of three commands under way, only the one with no answer fires
  rules: rules.yaml
  messages:
    - [0, /robot/order, {device: r1, id: 1}]
    - [1, /robot/order, {device: r1, id: 2}]
    - [2, /robot/order, {device: r1, id: 3}]
    - [3, /robot/ack, {device: r1, id: 3, result: accepted}]
    - [4, /robot/ack, {device: r1, id: 1, result: accepted}]
  until: 60
  expect: [{device: r1, start: 1, fired: 6, metadata: {command: 2}}]

- name: a refusal is no answer, and nor is one that comes too late
  rules: rules.yaml
  messages:
    - [0, /robot/order, {device: r1, id: 1}]
    - [1, /robot/ack, {device: r1, id: 1, result: busy}]
    - [8, /robot/ack, {device: r1, id: 1, result: accepted}]
  expect: [{device: r1, start: 0, fired: 5}]

- name: a robot that has never acknowledged anything fires too
  rules: rules.yaml
  messages:
    - [0, /robot/order, {device: r1, id: 1}]
    - [0, /robot/order, {device: r2, id: 1}]
    - [1, /robot/ack, {device: r1, id: 1, result: accepted}]
  until: 60
  expect: [{device: r2, fired: 5}]
