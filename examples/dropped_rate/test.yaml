- name: half the rate fires, and the full rate ends it
  rules: rules.yaml
  messages:
    - [0, /lidar/status, {device: l1, scan: 0}]
    - [2, /lidar/status, {device: l1, scan: 2}]
    - [4, /lidar/status, {device: l1, scan: 4}]
    - [6, /lidar/status, {device: l1, scan: 6}]
    - [8, /lidar/status, {device: l1, scan: 8}]
    - [10, /lidar/status, {device: l1, scan: 10}]
    - [14, /lidar/status, {device: l1, scan: 14}]
    - [18, /lidar/status, {device: l1, scan: 18}]
    - [22, /lidar/status, {device: l1, scan: 22}]
    - [24, /lidar/status, {device: l1, scan: 24}]
    - [26, /lidar/status, {device: l1, scan: 26}]
    - [28, /lidar/status, {device: l1, scan: 28}]
    - [30, /lidar/status, {device: l1, scan: 30}]
  expect: [{device: l1, fired: 18, end: 30}]

- name: a sensor that stops fires when its window is empty
  rules: rules.yaml
  messages:
    - [0, /lidar/status, {device: l1, scan: 0}]
    - [2, /lidar/status, {device: l1, scan: 2}]
    - [4, /lidar/status, {device: l1, scan: 4}]
    - [6, /lidar/status, {device: l1, scan: 6}]
    - [8, /lidar/status, {device: l1, scan: 8}]
    - [10, /lidar/status, {device: l1, scan: 10}]
  until: 60
  expect: [{device: l1, fired: 20, end: null}]
