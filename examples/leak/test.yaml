- name: a trickle fires, also across a reset of the meter, and a bath does not
  rules: rules.yaml
  messages:
    - [0, /water/meter, {device: trickle, litres: 996}]
    - [0, /water/meter, {device: bath, litres: 100}]
    - [600, /water/meter, {device: trickle, litres: 999}]
    - [600, /water/meter, {device: bath, litres: 250}]
    - [1200, /water/meter, {device: trickle, litres: 2}]
    - [1200, /water/meter, {device: bath, litres: 250}]
    - [1800, /water/meter, {device: trickle, litres: 5}]
    - [1800, /water/meter, {device: bath, litres: 260}]
    - [2400, /water/meter, {device: trickle, litres: 5}]
  expect: [{device: trickle, fired: 1800, end: 2400}]
