"""The pages that show the fleet: home, topics, devices and the output of streams and generators."""
