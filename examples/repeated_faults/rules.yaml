# Three faults in ten minutes.
triggers:
  - key: keeps_faulting
    variables: {code: /drive/status.fault_code}
    # The drive repeats its code while a fault lasts, so only a new code counts.
    condition: code != 0 and code != default(prev(code), 0)
    count: 3
    within: 10m

generators:
  - key: drives
    kind: datagen
    topic: /drive/status
    seed: 1
    columns: {fault_code: INT}
    plan:
      - devices: 3
        device_prefix: sim-drive-
        rate: 0.2
        fields:
          # Every drive trips for half a minute, four times an hour.
          fault_code: {strategy: expression, expression: 17 if elapsed % 900 < 30 else 0}
    faults:
      - {name: second trip, kind: stuck, field: fault_code, value: 21, devices: [sim-drive-3], start: 33m, length: 20s, grace: 5m}
      - {name: third trip, kind: stuck, field: fault_code, value: 21, devices: [sim-drive-3], start: 36m, length: 20s}
