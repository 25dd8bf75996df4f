- name: each of the two fires at its own message, and names the other
  rules: rules.yaml
  messages:
    - [0, /robot/pose, {device: r1, x: 0, y: 0}]
    - [0, /robot/pose, {device: r2, x: 10, y: 0}]
    - [0, /robot/pose, {device: r3, x: 50, y: 50}]
    - [5, /robot/pose, {device: r2, x: 1, y: 1}]
    - [6, /robot/pose, {device: r1, x: 0, y: 0}]
    - [10, /robot/pose, {device: r2, x: 4, y: 0}]
    - [11, /robot/pose, {device: r1, x: 0, y: 0}]
  expect:
    - {device: r2, fired: 5, end: 10, values: {x: 1, y: 1, nearest: r1}}
    - {device: r1, fired: 6, end: 11, values: {x: 0, y: 0, nearest: r2}}

- name: where a robot was a minute ago does not count
  rules: rules.yaml
  messages:
    - [0, /robot/pose, {device: r1, x: 0, y: 0}]
    - [60, /robot/pose, {device: r2, x: 1, y: 0}]
  expect: []
