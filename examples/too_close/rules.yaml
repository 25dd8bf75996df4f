# Two robots come within 2 m. Each gets an event, whose values name the other.
triggers:
  - key: too_close
    variables: {x: /robot/pose.x, y: /robot/pose.y}
    condition: nearest(x, y) < 2      # with latitude and longitude: nearest_on_earth(lat, lon)
    clear: nearest(x, y) > 3
    max_age: 30s                      # forgets a robot that has stopped reporting

generators:
  - key: robots
    kind: datagen
    topic: /robot/pose
    seed: 1
    columns: {device: VARCHAR, x: DOUBLE, y: DOUBLE}
    plan:
      - devices: 3
        device_prefix: sim-robot-
        rate: 0.2
        fields:
          x: {strategy: sine, range: [0, 1], period: 5m, decimals: 2}
          y: {strategy: expression, expression: "10 * int(device[-1])"}   # an aisle each
    faults:
      - {name: same aisle, kind: stuck, field: y, value: 5, devices: 2, start: 30m, length: 1m}
