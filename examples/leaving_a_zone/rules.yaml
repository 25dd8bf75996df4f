# A vehicle leaves the yard. Its GPS jitters, so near the fence single fixes fall on either side.
zones:
  yard:   # GeoJSON, so longitude comes first
    type: Polygon
    coordinates: [[[10.750, 59.910], [10.756, 59.910], [10.756, 59.913], [10.750, 59.913], [10.750, 59.910]]]

triggers:
  - key: left_the_yard
    variables: {lat: /vehicle/gps.lat, lon: /vehicle/gps.lon}
    condition: not inside(lat, lon, "yard")
    hold: 30s         # every fix must be outside for this long
    clear_hold: 30s   # and inside for this long

generators:
  - key: vehicles
    kind: datagen
    topic: /vehicle/gps
    seed: 1
    columns: {lat: DOUBLE, lon: DOUBLE}
    plan:
      - devices: 3
        device_prefix: sim-truck-
        rate: 0.5
        fields:
          # The route keeps 6 m inside the fence, and the fixes scatter by about 5 m.
          lat:
            strategy: route
            waypoints: [[59.91005, 10.7501], [59.91005, 10.7559], [59.91295, 10.7559], [59.91295, 10.7501]]
            speed: 3
            noise: 0.000045
            decimals: 6
          lon: {strategy: route, noise: 0.00009, decimals: 6}
    faults:
      - {name: drives off, kind: spike, field: lat, size: 0.005, devices: [sim-truck-2], start: 45m, length: 5m}
