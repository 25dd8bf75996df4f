# A reading is far from its own device's mean in the hour before.
topics:
  /pump/vibration: {device_field: pump}

streams:
  - >-
    CREATE STREAM hourly INTO "/pump/hourly" ON
    SELECT mean(rms) AS mean, stddev(rms) AS deviation FROM "/pump/vibration" GROUP BY time(1h), pump

triggers:
  - key: unusual_vibration
    variables:
      rms: /pump/vibration.rms
      mean: /pump/hourly.mean
      deviation: /pump/hourly.deviation
    # The floor of 0.5 spares a pump whose hour was so even that any change is many deviations.
    condition: abs(rms - mean) > max(5 * deviation, 0.5)
    fire: once

generators:
  - key: pumps
    kind: datagen
    topic: /pump/vibration
    seed: 1
    columns: {level: DOUBLE, rms: DOUBLE}
    plan:
      - devices: 4
        device_prefix: sim-pump-
        rate: 0.1
        fields:
          level: {strategy: sine, range: [1, 9], period: 30d, decimals: 2}   # each pump has its own
          rms: {strategy: expression, expression: level, noise: 0.1, decimals: 2}
    faults:
      - {name: worn bearing, kind: spike, field: rms, size: 1.5, devices: [sim-pump-1], start: 90m, length: 2m}
