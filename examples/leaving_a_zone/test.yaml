- name: stray fixes outside the fence are no event
  rules: rules.yaml
  messages:
    - [0, /vehicle/gps, {device: t1, lat: 59.91295, lon: 10.753}]
    - [10, /vehicle/gps, {device: t1, lat: 59.91304, lon: 10.753}]
    - [20, /vehicle/gps, {device: t1, lat: 59.91302, lon: 10.753}]
    - [30, /vehicle/gps, {device: t1, lat: 59.91297, lon: 10.753}]
  until: 120
  expect: []

- name: a trip outside is one event, despite a stray fix inside
  rules: rules.yaml
  messages:
    - [0, /vehicle/gps, {device: t1, lat: 59.912, lon: 10.753}]
    - [10, /vehicle/gps, {device: t1, lat: 59.914, lon: 10.753}]
    - [60, /vehicle/gps, {device: t1, lat: 59.91298, lon: 10.753}]
    - [70, /vehicle/gps, {device: t1, lat: 59.914, lon: 10.753}]
    - [200, /vehicle/gps, {device: t1, lat: 59.912, lon: 10.753}]
  until: 300
  expect: [{device: t1, start: 10, fired: 40, end: 200}]
