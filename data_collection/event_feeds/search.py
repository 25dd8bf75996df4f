import json
from functools import reduce
from operator import or_

from django.db.models import Q
from django.utils.text import smart_split

from data_collection.models import EventType
from data_collection.models.events import EventQuerySet
from infrastructure.errors import InputError
from infrastructure.models.ids import read_id
from infrastructure.storable import storable_text

LONGEST_SEARCH = 200
MOST_WORDS = 10
_TEXTS = ("device", "trigger_key", "note", "acknowledged_by")
_JSON = ("values", "metadata")


def search(events: EventQuerySet, text: str) -> EventQuerySet:
    """The events that hold every word, or phrase in quotes. `#12` is the event with that id."""
    words = [word.strip('"') for word in smart_split(storable_text(text[: LONGEST_SEARCH + 1]))]
    if len(text) > LONGEST_SEARCH or len(words) > MOST_WORDS:
        raise InputError(f"A search has at most {MOST_WORDS} words and {LONGEST_SEARCH} characters.")
    return events.filter(*map(_holding, filter(None, words)))


def _holding(word: str) -> Q:
    if word[0] == "#" and (event_id := read_id(word[1:])) is not None:
        return Q(id=event_id)
    # SQLite keeps JSON as it was written, and the ORM writes "é" as an escape.
    in_json = {json.dumps(word, ensure_ascii=escaped)[1:-1] for escaped in (True, False)}
    places = [
        Q(event_type__in=list(EventType.objects.filter(name__icontains=word))),
        *(Q((f"{column}__icontains", word)) for column in _TEXTS),
        *(Q((f"{column}__icontains", spelling)) for column in _JSON for spelling in in_json),
    ]
    return reduce(or_, places)
