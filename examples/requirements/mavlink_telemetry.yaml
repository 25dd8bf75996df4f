# What a ground station heard of a vehicle, from its tlog. The volts are for a battery of four cells.
requirements:
  - {name: Arms, trigger: armed, at_least: 1}
  - {name: Link stays up, trigger: link_lost, at_most: 0, description: No three seconds pass without a heartbeat.}
  - {name: Stays upright, trigger: tilted, at_most: 0}
  - {name: Battery holds, trigger: battery_low, at_most: 0}

triggers:
  - key: armed
    variables: {mode: /HEARTBEAT.base_mode}
    condition: mode & 128
    fire: once
  - key: link_lost
    variables: {mode: /HEARTBEAT.base_mode}
    silence: 3s
  - key: tilted
    variables: {roll: /ATTITUDE.roll, pitch: /ATTITUDE.pitch}
    condition: degrees(max(abs(roll), abs(pitch))) > 35
    fire: once
  - key: battery_low
    variables: {millivolts: /SYS_STATUS.voltage_battery}
    condition: millivolts / 1000 < 14
    hold: 1s

event_types:
  - {name: tilted, level: critical}
  - {name: link_lost, level: error}
  - {name: battery_low, level: error}
