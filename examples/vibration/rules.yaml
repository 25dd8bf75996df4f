# A machine shakes. The length of the acceleration is the same however the sensor is mounted, and its
# deviation leaves gravity out. A sideways shake counts for less than one along gravity.
topics:
  /fan/imu: {fields: {accel: "hypot(x, y, z)"}}

triggers:
  - key: shaking
    variables: {accel: /fan/imu.accel}
    condition: stddev_over(accel, "5s") > 1    # m/s²
    clear: stddev_over(accel, "5s") < 0.5
    clear_hold: 10s

generators:
  - key: fans
    kind: datagen
    topic: /fan/imu
    seed: 1
    columns: {wobble: DOUBLE, x: DOUBLE, y: DOUBLE, z: DOUBLE}
    plan:
      - devices: [sim-fan]
        rate: 1
        fields:
          wobble: {strategy: normal, mean: 0.1, stddev: 0.01}
          x: {strategy: normal, mean: 0, stddev: 0.05, decimals: 2}
          y: {strategy: normal, mean: 0, stddev: 0.05, decimals: 2}
          z: {strategy: expression, expression: 9.81 + wobble * sin(2 * elapsed), decimals: 2}
    faults:
      - {name: broken blade, kind: spike, field: wobble, size: 3, start: 30m, length: 2m}
