# What 0.1.0 stored, and no later release does.
topics:
  /trucks: {retention: forever}  # its first message makes both fields `none`
triggers:
  - {key: band, variables: {a: /trucks.load}, condition: a > 80 & a < 200}
