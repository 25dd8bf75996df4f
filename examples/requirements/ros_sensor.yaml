# One sensor on a ROS 2 bench, and what the nodes logged.
requirements:
  - {name: Publishes steadily, trigger: pause, at_most: 0}
  - {name: Logs no errors, trigger: logged_error, at_most: 0}

triggers:
  - key: pause
    variables: {pressure: /fluid_pressure.fluid_pressure}
    silence: 1s
  - key: logged_error
    variables: {level: /rosout.level, text: /rosout.msg}
    condition: level >= 40  # ERROR and FATAL
