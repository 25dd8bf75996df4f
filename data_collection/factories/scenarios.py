"""A scenario is a function that calls factories. With one seed it always makes the same rows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import factory.random

from data_collection.factories.factories import ValidatedFactory
from infrastructure.models.validated import changes_by, changing_rules

Made = TypeVar("Made")

# For a scenario's own choices. It is the generator that factory-boy's fuzzy values use.
random = factory.random.randgen
_running: ContextVar[bool] = ContextVar("running", default=False)


@dataclass(frozen=True, slots=True)
class Scenario(Generic[Made]):
    build: Callable[..., Made]
    seed: int

    def __call__(self, *args: Any, seed: int | None = None, **kwargs: Any) -> Made:
        """All or nothing. Returns what the function returns."""
        author = f"scenario {self.build.__name__}"
        with changing_rules(), changes_by(author), _seeded(self.seed if seed is None else seed):
            return self.build(*args, **kwargs)


def scenario(*, seed: int = 0) -> Callable[[Callable[..., Made]], Scenario[Made]]:
    return lambda build: Scenario(build, seed)


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    if _running.get():  # one scenario in another: starting the names afresh would repeat them
        yield
        return
    before, outside = factory.random.get_random_state(), _running.set(True)
    factory.random.reseed_random(seed)
    _reset_sequences(ValidatedFactory)
    try:
        yield
    finally:
        factory.random.set_random_state(before)
        _running.reset(outside)


def _reset_sequences(base: type[ValidatedFactory]) -> None:
    for each in base.__subclasses__():
        if not each._meta.abstract:
            each.reset_sequence(0, force=True)
        _reset_sequences(each)
