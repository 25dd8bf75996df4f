# A freezer door is left open.
triggers:
  - key: door_left_open
    variables: {open: /freezer/status.door_open}
    condition: open
    hold: 5m          # loading the freezer takes less
    clear_hold: 30s   # a door that swings shut and open again is still one event
    requested_data:
      - {destination_url: $EVENT$, payload: {temp: /freezer/status.temp}}

generators:
  - key: freezers
    kind: datagen
    topic: /freezer/status
    seed: 1
    columns: {door_open: BOOLEAN, temp: DOUBLE}
    plan:
      - devices: 4
        device_prefix: sim-freezer-
        rate: 0.1
        fields:
          door_open: {strategy: states, transitions: {"false": {"true": 0.02}, "true": {"false": 0.5}}}
          temp: {strategy: walk, range: [-20, -17], decimals: 1}
    faults:
      - {name: door left open, kind: stuck, field: door_open, value: true, devices: [sim-freezer-2], start: 40m, length: 12m}
