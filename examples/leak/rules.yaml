# Water leaks. People use it in bursts, so a meter that never stands still for half an hour has a leak behind it.
triggers:
  - key: leak
    variables: {litres: /water/meter.litres}
    condition: always(changed(litres), "30m") and increase_over(litres, "30m") > 5

generators:
  - key: meters
    kind: datagen
    topic: /water/meter
    columns: {litres: DOUBLE}
    plan:
      - devices: 3
        device_prefix: sim-flat-
        rate: 0.01
        fields:
          litres: {strategy: expression, expression: 5000 + 40 * floor(elapsed / 900)}
    faults:
      - {name: running cistern, kind: drift, field: litres, size: 60, devices: [sim-flat-2], start: 1h, length: 1h}
