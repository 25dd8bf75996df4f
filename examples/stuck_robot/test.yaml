- name: ten seconds of standing still after a command fires
  rules: rules.yaml
  messages:
    - [0, /robot/command, {device: r1, speed: -0.5}]
    - [0, /robot/odometry, {device: r1, speed: 0}]
    - [2.5, /robot/odometry, {device: r1, speed: 0}]
    - [5, /robot/odometry, {device: r1, speed: 0}]
    - [7.5, /robot/odometry, {device: r1, speed: 0}]
    - [10, /robot/odometry, {device: r1, speed: 0}]
    - [12, /robot/odometry, {device: r1, speed: -0.4}]
  expect: [{device: r1, start: 0, fired: 10, end: 12}]

- name: a robot that is told to stand still is not stuck
  rules: rules.yaml
  messages:
    - [0, /robot/command, {device: r1, speed: 0}]
    - [0, /robot/odometry, {device: r1, speed: 0}]
    - [2.5, /robot/command, {device: r1, speed: 0}]
    - [2.5, /robot/odometry, {device: r1, speed: 0}]
    - [5, /robot/command, {device: r1, speed: 0}]
    - [5, /robot/odometry, {device: r1, speed: 0}]
    - [7.5, /robot/command, {device: r1, speed: 0}]
    - [7.5, /robot/odometry, {device: r1, speed: 0}]
    - [10, /robot/command, {device: r1, speed: 0}]
    - [10, /robot/odometry, {device: r1, speed: 0}]
  expect: []

- name: a robot that drops out of range is not stuck
  rules: rules.yaml
  messages:
    - [0, /robot/odometry, {device: r1, speed: 0}]
    - [0, /robot/command, {device: r1, speed: 0.5}]
    - [2.5, /robot/command, {device: r1, speed: 0.5}]
    - [5, /robot/command, {device: r1, speed: 0.5}]
    - [7.5, /robot/command, {device: r1, speed: 0.5}]
    - [10, /robot/command, {device: r1, speed: 0.5}]
  until: 60
  expect: []
