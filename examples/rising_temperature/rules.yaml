# A temperature rises too fast, though it is still inside its limits.
triggers:
  - key: heating_fast
    variables: {temp: /battery/status.temp}
    condition: slope_over(temp, "2m") * 60 > 1    # a slope is per second
    hold: 1m                                      # one wild reading tilts the line, but not for this long
    clear: slope_over(temp, "2m") * 60 < 0.2

generators:
  - key: batteries
    kind: datagen
    topic: /battery/status
    seed: 1
    columns: {temp: DOUBLE}
    plan:
      - devices: 4
        device_prefix: sim-pack-
        rate: 0.05
        fields:
          temp: {strategy: sine, mean: 30, amplitude: 3, period: 2h, noise: 0.05, decimals: 2}
    faults:
      - {name: thermal runaway, kind: drift, field: temp, size: 20, devices: [sim-pack-4], start: 30m, length: 10m}
