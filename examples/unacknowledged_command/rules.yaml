# A command is not acknowledged in 5 s. Each robot works on one command at a time.
triggers:
  - key: not_acknowledged
    variables:
      sent: /robot/order.id
      acknowledged: /robot/ack.id
    # Without the default, a robot that has never acknowledged anything would leave this unknown.
    condition: sent != default(acknowledged, "nothing yet")
    hold: 5s
    requested_data:
      - {destination_url: $EVENT$, payload: {command: /robot/order.id}}

generators:
  - key: orders
    kind: datagen
    topic: /robot/order
    columns: {id: INT}
    plan:
      - {devices: 3, device_prefix: sim-robot-, rate: 0.05}
  - key: acknowledgements
    kind: datagen
    topic: /robot/ack
    columns: {id: INT}
    plan:
      - {devices: 3, device_prefix: sim-robot-, rate: 0.05}
    faults:
      - {name: deaf from the start, kind: dropout, devices: [sim-robot-3], start: 0s, length: 2m}
      - {name: one acknowledgement lost, kind: dropout, devices: [sim-robot-1], start: 25m, length: 20s}
