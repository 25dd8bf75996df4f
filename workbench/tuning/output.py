"""A tuning as a table, in words, or as JSON."""

from collections.abc import Iterator
from typing import Any

import orjson

from workbench.backtest.text_table import counted, printable, shown_length, shown_time, table_lines
from workbench.tuning.scoring import Score
from workbench.tuning.tuning import MIN_LABELS_TO_HOLD_OUT, Candidate, Tuning


def as_json(candidate: Candidate) -> dict[str, Any]:
    return {
        "kind": "candidate",
        "trigger": candidate.rule.key,
        **{name: text or None for name, text in candidate.settings.items()},
        "hold": candidate.settings["hold"] or "0s",
        **candidate.score.as_json(),
        "steady": round(candidate.steadiness or 0, 2),
        "held_out": candidate.held_out and candidate.held_out.as_json(),
    }


def cells(candidate: Candidate) -> dict[str, str]:
    """By the heading of their column."""
    settings, score, held_out = candidate.settings, candidate.score, candidate.held_out
    return {
        **{name: " ".join(settings[name].split("\n")) for name in ("condition", "clear")},
        "hold": settings["hold"] or "none",
        "caught": _caught(score),
        "false": f"{score.false:,}",
        "delay": "-" if score.delay is None else shown_length(score.delay),
        "steady": "" if candidate.steadiness is None else f"{candidate.steadiness:.0%}",
        "held out": f"{_caught(held_out)}, {held_out.false:,} false" if held_out else "",
    }


def candidate_lines(tuning: Tuning) -> Iterator[str]:
    rows = [(str(place), *cells(one).values()) for place, one in enumerate(tuning.candidates, 1)]
    own = cells(tuning.as_it_is)
    yield from table_lines(("", *own), lambda: [*rows, ("now", *own.values())])
    yield from ("", f'To take the first, give trigger "{tuning.as_it_is.rule.key}":')
    before = tuning.as_it_is.settings
    for name, text in tuning.candidates[0].settings.items():
        if text or before[name]:
            spelled = orjson.dumps(text).decode() if name in ("condition", "clear") else text or "0s"
            yield printable(f"    {name}: {spelled}")
    yield ""


def summary_lines(tuning: Tuning) -> Iterator[str]:
    best = tuning.candidates[0]
    tried = f"{'all ' * tuning.is_complete}{counted(tuning.tried, 'candidate')}"
    yield f"Tried {tried} on {counted(best.score.caught + best.score.missed, 'label')}. Each score is a backtest's."
    if best.held_out and tuning.held_out_from is not None:
        unseen = counted(best.held_out.caught + best.held_out.missed, "label")
        yield f"Held out: the search did not see the {unseen} from {shown_time(tuning.held_out_from)[:19]} UTC on."
    else:
        yield (
            "The scores are in-sample: the search saw every label, so expect worse on new data. "
            f"It holds some out when there are {MIN_LABELS_TO_HOLD_OUT} or more, at different times."
        )


def _caught(score: Score) -> str:
    return f"{score.caught:,} of {score.caught + score.missed:,}"
