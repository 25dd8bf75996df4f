- name: the same reading is unusual for one pump and usual for another
  rules: rules.yaml
  messages:
    - [0, /pump/vibration, {pump: quiet, rms: 1.9}]
    - [0, /pump/vibration, {pump: loud, rms: 5.9}]
    - [1200, /pump/vibration, {pump: quiet, rms: 2.0}]
    - [1200, /pump/vibration, {pump: loud, rms: 6.0}]
    - [2400, /pump/vibration, {pump: quiet, rms: 2.1}]
    - [2400, /pump/vibration, {pump: loud, rms: 6.1}]
    - [4000, /pump/vibration, {pump: quiet, rms: 6.0}]
    - [4000, /pump/vibration, {pump: loud, rms: 6.0}]
  expect: [{device: quiet, fired: 4000}]

- name: nothing is unusual before there is an hour to compare with
  rules: rules.yaml
  messages:
    - [0, /pump/vibration, {pump: new, rms: 2}]
    - [60, /pump/vibration, {pump: new, rms: 2}]
    - [120, /pump/vibration, {pump: new, rms: 9}]
  expect: []
