- name: the third fault in ten minutes fires
  rules: rules.yaml
  messages:
    - [0, /drive/status, {device: d1, fault_code: 17}]
    - [10, /drive/status, {device: d1, fault_code: 0}]
    - [200, /drive/status, {device: d1, fault_code: 17}]
    - [500, /drive/status, {device: d1, fault_code: 21}]
  expect: [{device: d1, fired: 500, values: {code: 21}}]

- name: one fault that is reported three times is one fault
  rules: rules.yaml
  messages:
    - [0, /drive/status, {device: d1, fault_code: 17}]
    - [5, /drive/status, {device: d1, fault_code: 17}]
    - [10, /drive/status, {device: d1, fault_code: 17}]
  expect: []

- name: faults that are far apart, or on other drives, do not add up
  rules: rules.yaml
  messages:
    - [0, /drive/status, {device: d1, fault_code: 1}]
    - [400, /drive/status, {device: d1, fault_code: 2}]
    - [450, /drive/status, {device: d2, fault_code: 2}]
    - [700, /drive/status, {device: d1, fault_code: 3}]
  expect: []
