- name: a shake fires, and turning the sensor over does not
  rules: rules.yaml
  messages:
    - [0, /fan/imu, {device: f1, x: 0, y: 0, z: 9.8}]
    - [2, /fan/imu, {device: f1, x: 9.8, y: 0, z: 0}]
    - [4, /fan/imu, {device: f1, x: 0, y: 0, z: -9.8}]
    - [6, /fan/imu, {device: f1, x: 0, y: 0, z: 9.8}]
    - [7, /fan/imu, {device: f1, x: 0, y: 0, z: 13}]
    - [8, /fan/imu, {device: f1, x: 0, y: 0, z: 6.6}]
  expect: [{device: f1, fired: 7, end: null}]
