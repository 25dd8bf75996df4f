# A robot is commanded to move, and does not.
triggers:
  - key: stuck
    variables:
      wanted: /robot/command.speed
      actual: /robot/odometry.speed
    condition: abs(last(wanted)) > 0.1 and abs(actual) < 0.02
    hold: 10s
    # A robot that is out of radio range is not stuck, so its speed must be fresh.
    # A command stands until the next one, and last() reads it however old it is.
    max_age: 3s

generators:
  - key: commands
    kind: datagen
    topic: /robot/command
    seed: 1
    columns: {speed: DOUBLE}
    plan:
      - devices: 3
        device_prefix: sim-robot-
        rate: 1
        fields:
          speed: {strategy: expression, expression: 0.8 if elapsed % 300 < 240 else 0}
  - key: odometry
    kind: datagen
    topic: /robot/odometry
    seed: 2
    columns: {speed: DOUBLE}
    plan:
      - devices: 3
        device_prefix: sim-robot-
        rate: 1
        fields:
          # It takes two seconds to get going.
          speed: {strategy: expression, expression: 0.8 if 2 <= elapsed % 300 < 242 else 0, noise: 0.004, decimals: 3}
    faults:
      - {name: wheels blocked, kind: stuck, field: speed, value: 0, devices: [sim-robot-1], start: 21m, length: 1m}
