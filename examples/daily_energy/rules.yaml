# Each machine's energy for each local day, from a counter that restarts with the machine.
topics:
  /plant/meter: {device_field: machine}

streams:
  - >-
    CREATE STREAM daily INTO "/plant/daily" ON
    SELECT increase(wh) / 1000 AS kwh FROM "/plant/meter" GROUP BY time(1d), machine tz('Europe/Berlin')

triggers:
  - key: heavy_hour
    variables: {wh: /plant/meter.wh}
    condition: increase_over(wh, "1h") > 1500    # for a warning, there is no need to wait for the day's row

generators:
  - key: meters
    kind: datagen
    topic: /plant/meter
    columns: {wh: DOUBLE}
    plan:
      - devices: 2
        device_prefix: sim-press-
        rate: 0.01
        fields:
          wh: {strategy: expression, expression: elapsed % 3000 / 3.6, decimals: 0}   # 1 kW, and a restart every 50 min
    faults:
      - {name: jammed, kind: drift, field: wh, size: 2000, devices: [sim-press-1], start: 70m, length: 20m}
