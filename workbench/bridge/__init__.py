"""`tidegate bridge`, which runs beside a robot, and the endpoint that it sends to."""
