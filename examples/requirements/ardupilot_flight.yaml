# An ArduPilot flight or dive, from its DataFlash log (.BIN). Set the volts for your battery: these are for four cells.
requirements:
  - {name: Stays upright, trigger: tilted, at_most: 0}
  - {name: Follows its commands, trigger: off_attitude, max_time: 1s, description: Roll and pitch stay near what the controller asks for.}
  - {name: Little vibration, trigger: shaking, max_time: 5s}
  - {name: Battery holds, trigger: battery_low, at_most: 0}
  - {name: Estimator agrees, trigger: estimator_doubt, at_most: 0, description: The EKF rejects no sensor for a second.}
  - {name: Barometer is healthy, trigger: barometer_fault, at_most: 0}

triggers:
  - key: tilted
    variables: {roll: /ATT.Roll, pitch: /ATT.Pitch}
    condition: max(abs(roll), abs(pitch)) > 35
    fire: once
  - key: off_attitude
    variables: {roll: /ATT.Roll, want_roll: /ATT.DesRoll, pitch: /ATT.Pitch, want_pitch: /ATT.DesPitch}
    condition: hypot(roll - want_roll, pitch - want_pitch) > 10
    fire: once
  - key: shaking
    variables: {x: /VIBE.VibeX, y: /VIBE.VibeY, z: /VIBE.VibeZ}
    condition: max(x, y, z) > 30
    fire: once
  - key: battery_low
    variables: {volts: /BAT.Volt}
    condition: volts < 14
    hold: 1s
  - key: estimator_doubt
    variables: {velocity: /XKF4.SV, position: /XKF4.SP, height: /XKF4.SH, compass: /XKF4.SM}
    condition: max(velocity, position, height, compass) > 1
    hold: 1s
  - key: barometer_fault
    variables: {healthy: /BARO.Health}
    condition: not healthy
    fire: once

event_types:
  - {name: tilted, level: critical}
  - {name: battery_low, level: error}
  - {name: estimator_doubt, level: error}
  - {name: barometer_fault, level: error}
  - {name: off_attitude, level: warning}
  - {name: shaking, level: warning}
