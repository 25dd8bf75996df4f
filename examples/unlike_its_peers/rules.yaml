# An inverter gives much less than the others at its site. Clouds and the night lower them all, and make no event.
devices:
  roof-1: {site: roof}
  roof-2: {site: roof}
  roof-3: {site: roof}
  field-1: {site: field}
  field-2: {site: field}

triggers:
  - key: weak_inverter
    variables: {watts: /inverter.watts}
    # The mean includes the device itself, so a small group needs a wide margin.
    condition: watts < 0.7 * fleet_mean(watts) and fleet_mean(watts) > 200
    per: site
    hold: 5m       # they do not all report at the same moment
    max_age: 10m

generators:
  - key: inverters
    kind: datagen
    topic: /inverter
    seed: 1
    columns: {watts: DOUBLE}
    plan:
      - devices: [roof-1, roof-2, roof-3, field-1, field-2]
        rate: 0.02
        fields:
          watts: {strategy: sine, mean: 2000, amplitude: 1500, period: 1h, phase: 0, noise: 20, decimals: 0}
    faults:
      - {name: dead string, kind: stuck, field: watts, value: 600, devices: [roof-2], start: 65m, length: 20m}
