"""What stands when a point is sent again, or a stream's row is corrected."""

from telemetry.messages import Origin, Payload, Series

# time, sequence, received, payload, series, origin
Record = tuple[int, int, int, Payload, Series | None, Origin | None]


def later_values_standing(records: list[Record], corrections: set[int]) -> list[Record]:
    """Joins the points of one series and time, given in order of arrival. Each keeps the place of its first.

    JSON messages are all kept, even once filtered. `corrections` are sequence numbers.
    """
    joined: dict[object, Record] = {}
    distinct: dict[object, list[int]] = {}
    for record in records:
        time, sequence, received, payload, series, origin = record
        if series is None:
            joined[sequence] = record
            continue
        place, key = sequence, (time, frozenset(series.tags.items()))
        if series.distinct:
            if sequence not in corrections or not payload.keys() <= series.tags.keys():
                joined[sequence] = record
                distinct.setdefault(key, []).append(sequence)
            else:  # a correction with no field removes all the rows of its series and time
                for earlier in distinct.pop(key, ()):
                    del joined[earlier]
            continue
        if key in joined:
            payload, place = joined[key][3] | payload, joined[key][1]
        if sequence in corrections:
            payload = {name: value for name, value in payload.items() if value is not None}
            if payload.keys() <= series.tags.keys():
                joined.pop(key, None)
                continue
        joined[key] = time, place, received, payload, series, origin
    return list(joined.values())
