# A sensor that should report every 2 s slows down or stops. A `silence` would see only the stop.
triggers:
  - key: rate_dropped
    variables: {scan: /lidar/status.scan}
    condition: count_over(scan, "10s") < 4    # of 5, so one lost message is no event
    clear: count_over(scan, "10s") >= 5

generators:
  - key: lidars
    kind: datagen
    topic: /lidar/status
    columns: {scan: INT}
    plan:
      - {devices: 2, device_prefix: sim-lidar-, rate: 0.5}
    faults:
      - {name: loose cable, kind: dropout, devices: [sim-lidar-2], start: 20m, length: 6s}
