"""Every way in: HTTP, InfluxDB writes and MQTT, and the limits on what is let in."""
