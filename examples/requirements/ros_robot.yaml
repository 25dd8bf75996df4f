# A ROS ground robot's run, from a bag or an MCAP file. `tidegate inspect` shows your robot's topics.
# With nav_msgs/Odometry, the speed is /odom.twist.twist.linear.x.
requirements:
  - {name: Drives, trigger: moving, min_time: 10s}
  - {name: Keeps to the speed limit, trigger: speeding, at_most: 0}
  - {name: Turns gently, trigger: spinning, max_time: 2s}
  - {name: Always knows its place, trigger: pose_lost, at_most: 0, description: No second passes without a pose.}
  - {name: Battery holds, trigger: battery_low, at_most: 0}
  - {name: Reports no errors, trigger: has_errors, at_most: 0}

triggers:
  - key: moving
    variables: {x: /velocity.twist.linear.x, y: /velocity.twist.linear.y}
    condition: hypot(x, y) > 0.05
    fire: once
  - key: speeding
    variables: {x: /velocity.twist.linear.x, y: /velocity.twist.linear.y}
    condition: hypot(x, y) > 0.5
    fire: once
  - key: spinning
    variables: {turn: /velocity.twist.angular.z}
    condition: abs(turn) > 1.5
    fire: once
  - key: pose_lost
    variables: {x: /location.pose.position.x}
    silence: 1s
  - key: battery_low
    variables: {percent: /battery.percentage}  # this robot sends 0 to 100; others send 0 to 1
    condition: percent < 20
    fire: once
  - key: has_errors
    variables: {codes: /troubleshooting/errorcodes.data}
    condition: codes != ""
    fire: once

event_types:
  - {name: speeding, level: critical}
  - {name: pose_lost, level: error}
  - {name: has_errors, level: error}
  - {name: battery_low, level: warning}
  - {name: spinning, level: warning}
