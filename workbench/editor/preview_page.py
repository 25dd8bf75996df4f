"""A preview's outcome as the editor shows it."""

from collections import Counter
from typing import Any

from django.urls import reverse

from data_collection.models import Event, Trigger
from data_collection.trigger_rule import EVERY
from infrastructure.times import EARLIEST, NEVER, to_datetime, to_iso
from workbench.backtest.summary_text import fields_used
from workbench.backtest.text_table import counted
from workbench.charts import Chart, Lane, Marker, Shade
from workbench.charts.chart import Tone
from workbench.editor.difference import GONE, MOVED, NEW, SAME, Change, changes_between
from workbench.editor.preview import PreviewResult
from workbench.replay import wording
from workbench.replay.readings import height_of
from workbench.replay.run import Firing

MAX_ROWS = 100
MAX_DEVICES_LISTED = 200
MAX_REASONS = 3
_TONES: dict[str, Tone] = {SAME: "muted", NEW: "good", GONE: "bad", MOVED: "warn"}


def preview_context(
    outcome: PreviewResult, device: str, zoom: tuple[int, int] | None, recorded_by: Trigger | None
) -> dict[str, Any]:
    """`recorded_by` is the saved trigger, if the preview is on the history that its events came from."""
    draft, saved = outcome.draft, outcome.saved
    firings = draft.firings
    changes = changes_between(saved.firings if saved else firings, firings)
    differing = [change for change in changes if change.kind != SAME]
    devices = _devices(outcome, firings, differing)
    chosen = device if device in devices else next(iter(devices), None)
    listed = differing or changes
    return {
        "fired": draft.health.fired,
        "was_fired": saved.health.fired if saved else None,
        "tally": Counter(change.kind for change in changes),
        "differs": bool(differing),
        "devices_firing": len({firing.device for firing in firings} - {None}),
        "messages_read": draft.summary.messages.total(),
        "first": draft.summary.first is not None and wording.moment(draft.summary.first)[:19],
        "devices": [
            (name, devices[name])
            for name in dict.fromkeys([*devices][:MAX_DEVICES_LISTED] + [chosen])
            if name
        ],
        "device": chosen,
        "chart": _chart(outcome, chosen, changes, zoom),
        "zoom": zoom,
        "rows": _rows(listed[-MAX_ROWS:][::-1], outcome, recorded_by),
        "rows_left_out": max(0, len(listed) - MAX_ROWS),
        "notes": [wording.as_html(note) for note in (*outcome.notes, *_health_notes(outcome))],
        "fields_used": [f"{topic}: {fields_used(*fields)}" for topic, fields in draft.summary.fields.items()],
        "cut_short": outcome.cut_short,
        "payloads": [(url, wording.values(payload)) for url, payload in draft.first_payloads.items()],
    }


def _devices(outcome: PreviewResult, firings: list[Firing], differing: list[Change]) -> dict[str, int]:
    """With their firings; the one that is most worth a look comes first."""
    fired = Counter(firing.device for firing in firings)
    changed = Counter(change.firing.device for change in differing)
    names = {name for name in (*outcome.readings.by_device, *fired, *changed) if name is not None}
    return {name: fired[name] for name in sorted(names, key=lambda n: (-changed[n], -fired[n], n))}


def _chart(
    outcome: PreviewResult, device: str | None, changes: list[Change], zoom: tuple[int, int] | None
) -> Chart:
    own = [change for change in changes if change.firing.device == device]
    drafts = [change.firing for change in own if change.kind != GONE]
    known = next((one for one in outcome.draft.around.devices if one.name == device), None)
    panels = outcome.readings.panels(device, known.attributes if known else {}, *(zoom or (EARLIEST, NEVER)))
    lanes = [Lane("Events", [_shade(firing, "bad") for firing in drafts])] if drafts else []
    if any(change.kind != SAME for change in own):
        lanes = [
            Lane("As saved", [_shade(c.was, _TONES[c.kind], c.kind) for c in own if c.was]),
            Lane(
                "With your changes", [_shade(c.firing, _TONES[c.kind], c.kind) for c in own if c.kind != GONE]
            ),
        ]
    is_instant = outcome.rule.fire == EVERY
    waits = [
        Shade(one.start, one.fired, "waiting to fire", "warn") for one in drafts if one.start < one.fired
    ]
    return Chart(
        panels,
        start=zoom[0] if zoom else None,
        end=zoom[1] if zoom else None,
        shades=[] if is_instant else waits + [Shade(one.fired, one.end, _label(one)) for one in drafts],
        markers=[Marker(one.fired, _label(one)) for one in drafts] if is_instant and len(drafts) < 50 else [],
        lanes=lanes,
        height=height_of(panels),
    )


def _shade(firing: Firing, tone: Tone, kind: str = "") -> Shade:
    return Shade(firing.fired, firing.end, f"{kind}: {_label(firing)}".removeprefix(": "), tone)


def _label(firing: Firing) -> str:
    return f"fired {wording.moment(firing.fired)}, {_lasted(firing)}"


def _lasted(firing: Firing) -> str:
    if firing.end is None:
        return "still open"
    return wording.length(firing.end - firing.start) if firing.end > firing.start else "instant"


def _rows(changes: list[Change], outcome: PreviewResult, recorded_by: Trigger | None) -> list[dict[str, Any]]:
    ids = _recorded_ids(changes, recorded_by) if recorded_by else {}
    rows = []
    for change in changes:
        firing, was = change.firing, change.was
        pk = was and ids.get((was.device or "", to_datetime(was.fired)))
        end = firing.fired if firing.end is None else firing.end
        margin = max(end - firing.start, outcome.readings.usual_step(firing.device) * 15)
        rows.append(
            {
                "kind": change.kind,
                "tone": _TONES[change.kind],
                "device": firing.device or "",
                "fired": wording.moment(firing.fired),
                "lasted": _lasted(firing),
                "was": was
                and change.kind == MOVED
                and f"{wording.moment(was.fired, firing.fired)}, {_lasted(was)}",
                "values": wording.values(firing.values),
                "url": pk and reverse("explain-event", args=[pk]),
                "zoom": (to_iso(max(EARLIEST, firing.start - margin)), to_iso(min(NEVER - 1, end + margin))),
            }
        )
    return rows


def _recorded_ids(changes: list[Change], trigger: Trigger) -> dict[tuple[str, Any], int]:
    events = Event.objects.filter(
        trigger=trigger,
        fired_datetime__in=[to_datetime(change.was.fired) for change in changes if change.was],
        device__in={change.firing.device or "" for change in changes},
    )
    return {(device, fired): pk for device, fired, pk in events.values_list("device", "fired_datetime", "id")}


def _health_notes(outcome: PreviewResult) -> list[str]:
    health, summary = outcome.draft.health, outcome.draft.summary
    notes = [
        f"The result was unknown {counted(count, 'time')}: {reason}."
        for reason, count in health.unknown.most_common(MAX_REASONS)
    ]
    if health.last_error and health.last_error not in health.unknown:
        notes.append(f"{counted(health.errors, 'error')}. The last: {health.last_error}")
    if summary.late:
        notes.append(
            f"{counted(summary.late, 'message')} came late, behind a newer one from the same device."
        )
    if summary.rejected:
        notes.append(f"Rejected: {counted(summary.rejected, 'message')}. {summary.rejections[0].reason}")
    return notes
