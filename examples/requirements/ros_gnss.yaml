# A GNSS receiver on a ROS 2 bench: any topic of sensor_msgs/NavSatFix.
requirements:
  - {name: Has a fix, trigger: no_fix, at_most: 0}
  - {name: Is accurate, trigger: uncertain, at_most: 0, description: Its horizontal deviation stays under 2 m.}

triggers:
  - key: no_fix
    variables: {status: /novatel/oem7/fix.status.status}
    condition: status < 0
    fire: once
  - key: uncertain
    variables: {covariance: /novatel/oem7/fix.position_covariance}
    condition: sqrt(covariance[0] + covariance[4]) > 2
    fire: once
