from collections import defaultdict
from collections.abc import Collection, Mapping
from math import inf
from typing import Any

from django.db import models
from django.db.models import F, Max, Q
from django.dispatch import Signal, receiver

from data_collection.models.condition_variables import ConditionVariable
from data_collection.models.event_types import EventType
from data_collection.models.requested_data import RequestedData
from data_collection.models.trigger_parts import TriggerPartsField
from data_collection.models.trigger_versions import TriggerVersion
from data_collection.pitfalls import pitfalls_of, refuse_pitfalls
from data_collection.trigger_rule import (
    DURATIONS,
    EVERY,
    EXPRESSIONS,
    ONCE,
    Names,
    TriggerRule,
    build_trigger,
)
from infrastructure.bulk import insert_rows
from infrastructure.errors import InputError
from infrastructure.models.validated import RuleModel, current_author
from telemetry.fields import FieldRef
from telemetry.models.devices import attributes_in_use
from telemetry.models.durations import DurationTextField
from telemetry.models.named import named_by
from telemetry.models.schedules import Schedule
from telemetry.models.zones import Zone

SETTINGS = ("condition", "clear", "fire", "count", *DURATIONS, "expect", "match", "per", "levels")
PART_LISTS = ("condition_variables", "requested_dataset")

# Sent with the new `versions`, and `earlier`, the definition that each trigger had before, by its id.
versions_kept = Signal()


class Trigger(RuleModel):
    key = models.CharField(max_length=100, unique=True, help_text="Names it in events, files and the API.")
    name = models.CharField(max_length=200, blank=True, help_text="Empty: the key.")
    description = models.TextField(blank=True)
    is_active = models.BooleanField(default=True, help_text="Switching it off ends its open events.")

    condition_variables = TriggerPartsField(ConditionVariable, related_name="triggers", blank=True)
    condition = models.TextField(blank=True, help_text="A Python expression, such as volts < 11.2")
    fire = models.CharField(
        max_length=10,
        blank=True,
        choices=[(EVERY, "every: at each true evaluation"), (ONCE, "once: one event per episode")],
        help_text="Unset: once if it has a hold, clear, clear hold, silence, window, schedule or levels, "
        "and otherwise every.",
    )
    hold = DurationTextField(help_text="The condition must stay true this long, such as 30s.")
    clear = models.TextField(blank=True, help_text="Ends the event when true, such as volts > 12")
    clear_hold = DurationTextField(help_text="The event ends only once it has been clear this long.")
    cooldown = DurationTextField(help_text="The least time between two firings for one device.")
    silence = DurationTextField(help_text="Fires when a device is not heard for more than this.")
    count = models.IntegerField(null=True, blank=True, help_text="Fires on this many true evaluations.")
    within = DurationTextField(help_text="The time for the count, or for what is expected, such as 10m.")
    max_age = DurationTextField(help_text="A value older than this is unknown.")
    expect = models.TextField(
        blank=True, help_text="What must follow the condition in time, or else it fires."
    )
    match = models.JSONField(
        default=list,
        blank=True,
        help_text='Two variables that pair an answer with its wait: ["sent", "answered"].',
    )
    per = models.CharField(
        max_length=200, blank=True, help_text="An attribute. Fleet functions cover the devices that share it."
    )

    levels = models.JSONField(
        default=dict,
        blank=True,
        help_text='An open event rises to each whose condition holds: {"critical": "t > 12"}.',
    )

    creates_event = models.BooleanField(default=True)
    event_type = models.ForeignKey(
        EventType,
        models.PROTECT,
        null=True,
        blank=True,
        related_name="triggers",
        help_text="Empty: one named after the key.",
    )
    requested_dataset = TriggerPartsField(RequestedData, related_name="triggers", blank=True)

    version = models.PositiveIntegerField(default=0, editable=False)
    fired_count = models.BigIntegerField("times fired", default=0, editable=False)
    error_count = models.BigIntegerField("errors", default=0, editable=False)
    unknown_count = models.BigIntegerField("unknown results", default=0, editable=False)
    unknown_event_type_count = models.BigIntegerField("unknown event types", default=0, editable=False)
    last_unknown = models.TextField("last reason for unknown", blank=True, editable=False)
    last_error = models.TextField(blank=True, editable=False)
    last_error_at = models.DateTimeField(null=True, blank=True, editable=False)
    load_error = models.TextField("not running because", blank=True, editable=False)
    status_fields = (
        "version",
        "fired_count",
        "error_count",
        "unknown_count",
        "unknown_event_type_count",
        "last_unknown",
        "last_error",
        "last_error_at",
        "load_error",
    )

    assigned_parts: dict[str, list[Any]] = {}  # lists that the next save will write; replaced, never altered
    loaded_parts: dict[str, list[Any]] = {}  # by `load_with_parts`

    class Meta:
        ordering = ["key"]

    def __str__(self) -> str:
        return self.name or self.key

    def refresh_from_db(self, using: Any = None, fields: Any = None, *args: Any, **kwargs: Any) -> None:
        super().refresh_from_db(using, fields, *args, **kwargs)
        if fields is None:
            self.assigned_parts = self.loaded_parts = {}

    def parts(self, setting: str) -> list[Any]:
        """`condition_variables` or `requested_dataset`, as they will be once saved."""
        if setting in self.assigned_parts:
            return self.assigned_parts[setting]
        if setting in self.loaded_parts:
            return self.loaded_parts[setting]
        return list(getattr(self, setting).all()) if self.pk else []

    def to_rule(self, names: Names | None = None) -> TriggerRule:
        """Raises InputError. `names` are those that exist, if the caller has read them already."""
        try:
            rule = build_trigger(
                self.key,
                self._variables(),
                **{name: getattr(self, name) for name in SETTINGS},
                name=self.name,
                event_type=self.event_type.name if self.event_type else "",
                creates_event=self.creates_event,
                requested_data=tuple(part.to_rule() for part in self._requested_data()),
                version=self.version,
            )
        except InputError as mistake:
            raise (
                mistake.under("condition_variables") if mistake.path[:1] == ("variables",) else mistake
            ) from None
        if any(rule.names_used()):
            rule.check_names(names or stored_names())
        return rule

    def mistake(self) -> str:
        """Why it would be refused; empty if it is valid."""
        try:
            self.to_rule()
        except InputError as mistake:
            return mistake.message
        return ""

    def pitfalls(self) -> list[str]:
        """Why it runs, but not as it seems to."""
        try:
            return [pitfall.message for pitfall in pitfalls_of(self.to_rule())]
        except InputError:
            return []

    def definition(self) -> dict[str, Any]:
        """All that a user set, but for secrets."""
        return {
            "key": self.key,
            "name": self.name,
            "description": self.description,
            "is_active": self.is_active,
            "variables": {name: str(source) for name, source in self._variables().items()},
            **{name: value for name in SETTINGS if (value := getattr(self, name))},
            "creates_event": self.creates_event,
            "event_type": self.event_type.name if self.event_type else None,
            "requested_data": [
                {"name": part.name, "destination_url": part.destination_url, "payload": part.payload}
                | part.unusual_settings()
                for part in self._requested_data()
            ],
        }

    def clean_fields(self, exclude: Collection[str] | None = None) -> None:
        super().clean_fields({*(exclude or ()), "fire"})  # build_trigger checks it, with a suggestion

    def validate(self) -> None:
        for setting, parts in self.assigned_parts.items():
            setattr(self, setting, self._stored(setting, parts))
        self.check_rule()

    def check_rule(self, names: Names | None = None) -> None:
        """Raises InputError, and tidies. Its parts need not be saved yet."""
        if pitfalls_of(rule := self.to_rule(names)):
            stored: Mapping[str, Any] = Trigger.objects.filter(pk=self.pk).values(*EXPRESSIONS).first() or {}
            refuse_pitfalls(rule, [name for name, text in stored.items() if text == getattr(self, name)])
        self.name = self.name or self.key
        self.fire, self.match, self.per = self.fire.lower(), list(rule.match), rule.per
        self.levels = {level: expression.text for level, expression in rule.levels}

    def after_save(self) -> None:
        if self.creates_event and not self.event_type:
            self.event_type, _ = EventType.objects.get_or_create(name=self.key)
            Trigger._base_manager.filter(pk=self.pk).update(event_type=self.event_type)
        # Read again, since a save with `update_fields` leaves a mixture of the new and the stored.
        stored = Trigger.with_parts().get(pk=self.pk)
        stored.assigned_parts, self.assigned_parts = self.assigned_parts, {}
        self._prefetched_objects_cache: dict[str, Any] = {}
        stored.clean()
        finish_saving([stored])
        self.version, self.load_error = stored.version, ""

    def keep_version(self) -> None:
        if not self.mistake():  # or else it is not running, and gets its next version once it is mended
            _keep_versions([self])

    @classmethod
    def with_parts(cls) -> "models.QuerySet[Trigger]":
        return cls.objects.select_related("event_type").prefetch_related(
            "condition_variables", "requested_dataset"
        )

    def _stored(self, setting: str, parts: list[Any]) -> list[Any]:
        """The rows as the database has them, given as objects or as ids."""
        model = getattr(Trigger, setting).field.related_model
        keys = [part.pk if isinstance(part, model) else part for part in parts]
        rows = model.objects.in_bulk([key for key in keys if type(key) is int])
        for part, key in zip(parts, keys, strict=True):
            if type(key) is not int or key not in rows:
                raise InputError(f'"{part}" is not a saved {model.__name__}. Create it first.', setting)
        return list(rows.values())

    def _variables(self) -> dict[str, FieldRef]:
        variables: dict[str, FieldRef] = {}
        for part in self.parts("condition_variables"):
            name, source = part.to_variable()
            if variables.setdefault(name, source) != source:
                raise InputError(
                    f'trigger "{self.key}" has two variables named "{name}": {variables[name]} and {source}.',
                    "variables",
                )
        return variables

    def _requested_data(self) -> list[RequestedData]:
        by_name: dict[str, RequestedData] = {}
        for part in sorted(self.parts("requested_dataset"), key=lambda part: part.pk or inf):
            if by_name.setdefault(part.name, part) is not part:
                raise InputError(
                    f'trigger "{self.key}" has two requested data named "{part.name}". Rename one.',
                    "requested_dataset",
                )
        return list(by_name.values())


def stored_names() -> dict[str, frozenset[str]]:
    return {
        str(model._meta.model_name): frozenset(model.objects.values_list("name", flat=True))
        for model in (Zone, Schedule)
    }


def load_with_parts(triggers: "models.QuerySet[Trigger]") -> list[Trigger]:
    """For many. `with_parts` takes a parameter and a queryset for each trigger."""
    loaded = {trigger.pk: trigger for trigger in triggers.select_related("event_type")}
    for trigger in loaded.values():
        trigger.loaded_parts = {setting: [] for setting in PART_LISTS}
    for setting in PART_LISTS:
        parts = getattr(Trigger, setting).field.related_model.objects.filter(triggers__in=triggers)
        for part in parts.annotate(trigger_id=F("triggers__id")):
            if part.trigger_id in loaded:  # or else it was added just now
                loaded[part.trigger_id].loaded_parts[setting].append(part)
    return list(loaded.values())


def finish_saving(triggers: Collection[Trigger]) -> None:
    """Follows every write of triggers' own rows, once they are checked: their lists, then their versions."""
    for setting in PART_LISTS:
        if assigned := {one.pk: one.parts(setting) for one in triggers if setting in one.assigned_parts}:
            field = getattr(Trigger, setting).field
            link = field.remote_field.through
            link.objects.filter(trigger__in=assigned).delete()
            pairs = [(pk, part.pk) for pk, parts in assigned.items() for part in parts]
            insert_rows(link, ("trigger_id", field.m2m_reverse_name()), pairs)
    _keep_versions(triggers)


def _keep_versions(triggers: Collection[Trigger]) -> None:
    """Raises the version of each whose definition differs from the last one kept."""
    stored = TriggerVersion.objects.order_by()
    newest = stored.filter(trigger__in=triggers).values("trigger").annotate(newest=Max("id")).values("newest")
    earlier = dict(stored.filter(id__in=newest).values_list("trigger", "definition"))
    # Counting on from a deleted namesake keeps the key and version on an old event unambiguous.
    namesakes = stored.filter(trigger_key__in=[trigger.key for trigger in triggers])
    highest = dict(namesakes.values_list("trigger_key").annotate(Max("version")))
    versions, raised_to = [], defaultdict(list)
    for trigger in triggers:
        if (definition := trigger.definition()) != earlier.get(trigger.pk):
            trigger.version = max(trigger.version, highest.get(trigger.key, 0)) + 1
            raised_to[trigger.version].append(trigger.pk)
            versions.append(
                TriggerVersion(
                    trigger=trigger,
                    trigger_key=trigger.key,
                    version=trigger.version,
                    definition=definition,
                    changed_by=current_author.get(),
                )
            )
    TriggerVersion.objects.bulk_create(versions)
    for version, keys in raised_to.items():
        Trigger.objects.filter(pk__in=keys).update(version=version, load_error="")
    versions_kept.send(Trigger, versions=versions, earlier=earlier)


@receiver(attributes_in_use)
def _attributes_grouped_by(**_: Any) -> list[str]:
    return list(Trigger.objects.exclude(per="").values_list("per", flat=True))


@receiver(named_by)
def _triggers_naming(sender: type[models.Model], name: str, **_: Any) -> list[str]:
    users, kind, names = [], str(sender._meta.model_name), stored_names()
    names[kind] |= {name}
    function = "inside" if sender is Zone else "during"
    may_use = Q(*((f"{setting}__contains", function) for setting in EXPRESSIONS), _connector=Q.OR)
    for trigger in load_with_parts(Trigger.objects.filter(may_use | ~Q(levels={}))):
        try:
            used = trigger.to_rule(names).names_used()
        except InputError:
            continue
        if any(one[:2] == (kind, name) for one in used):
            users.append(f'trigger "{trigger.key}"')
    return users
