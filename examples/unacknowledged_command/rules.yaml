# A command is not accepted within 5 s. A robot may have many under way, and may answer them in any order.
triggers:
  - key: not_acknowledged
    variables:
      sent: /robot/order.id
      answered: /robot/ack.id
      result: /robot/ack.result
    condition: sent is not None       # each command starts a wait
    expect: result == "accepted"
    within: 5s
    match: [sent, answered]           # an answer ends only the wait with its id
    requested_data:
      - {destination_url: $EVENT$, payload: {command: /robot/order.id}}

generators:
  - key: orders
    kind: datagen
    topic: /robot/order
    columns: {id: INT}
    plan:
      - {devices: 3, device_prefix: sim-robot-, rate: 0.05}
  - key: replies
    kind: datagen
    topic: /robot/ack
    columns: {id: INT, result: VARCHAR}
    plan:
      - {devices: 3, device_prefix: sim-robot-, rate: 0.05, fields: {result: {values: [accepted]}}}
    faults:
      - {name: deaf from the start, kind: dropout, devices: [sim-robot-3], start: 0s, length: 2m}
      - {name: one acknowledgement lost, kind: dropout, devices: [sim-robot-1], start: 25m, length: 20s}
      - {name: refused, kind: stuck, field: result, value: busy, devices: [sim-robot-2], start: 40m, length: 20s}
