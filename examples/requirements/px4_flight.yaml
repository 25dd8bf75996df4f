# A PX4 multicopter's flight, from its ULog. The limits are a start: set them for your airframe.
requirements:
  - {name: Takes off, trigger: airborne, at_least: 1}
  - {name: Lands, trigger: touchdown, at_least: 1, description: The log shows a landing after a flight.}
  - {name: Stays upright, trigger: tilted, at_most: 0, description: Never more than 35° from level.}
  - {name: Little vibration, trigger: shaking, max_time: 5s}
  - {name: Battery holds, trigger: cells_low, at_most: 0, description: Never below 3.5 V a cell for a second.}
  - {name: Cell count is right, trigger: cells_high, at_most: 0, description: "No cell holds 4.4 V, so more means a wrong count."}
  - {name: No failsafe, trigger: failsafe, at_most: 0}
  - {name: Processor keeps up, trigger: busy, max_time: 2s}

triggers:
  - key: airborne
    variables: {landed: /vehicle_land_detected.landed}
    condition: not landed
    fire: once
  - key: touchdown
    variables: {landed: /vehicle_land_detected.landed}
    condition: landed and changed(landed)
  - key: tilted
    variables: {q: /vehicle_attitude.q}
    condition: degrees(2 * asin(min(1, hypot(q[1], q[2])))) > 35
    fire: once
  - key: shaking
    variables: {vibration: /vehicle_imu_status.accel_vibration_metric}
    condition: vibration > 10
    fire: once
  - key: cells_low
    variables: {volts: /battery_status.voltage_v, cells: /battery_status.cell_count}
    condition: volts / cells < 3.5
    hold: 1s
  - key: cells_high
    variables: {volts: /battery_status.voltage_v, cells: /battery_status.cell_count}
    condition: volts / cells > 4.4
    fire: once
  - key: failsafe
    variables: {failsafe: /vehicle_status.failsafe}
    condition: failsafe
    fire: once
  - key: busy
    variables: {load: /cpuload.load}
    condition: load > 0.8
    fire: once

event_types:
  - {name: tilted, level: critical}
  - {name: failsafe, level: critical}
  - {name: cells_low, level: error}
  - {name: cells_high, level: warning}
  - {name: shaking, level: warning}
  - {name: busy, level: warning}
