# A drive, from a GPX track.
requirements:
  - {name: Keeps below 90 km/h, trigger: speeding, at_most: 0}
  - {name: Records without a gap, trigger: gap, at_most: 0, description: No minute passes without a point.}

triggers:
  - key: speeding
    variables: {lat: /track.lat, lon: /track.lon}
    # In km/h: rates are in degrees a second, and a degree is 111.195 km.
    condition: 3600 * 111.195 * hypot(rate(lat), rate(lon) * cos(radians(lat))) > 90
    fire: once
  - key: gap
    variables: {lat: /track.lat}
    silence: 1m
