# A reading is far from its own device's usual value in the last hour.
topics:
  /pump/vibration: {device_field: pump}

triggers:
  - key: unusual_vibration
    variables: {rms: /pump/vibration.rms}
    # Unlike a mean, the median is not drawn along by the unusual readings themselves.
    condition: abs(rms - median_over(rms, "1h")) > 1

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
