"""A short, seeded run of what `python -m tests.fuzz` does at length."""

from random import Random

import pytest

from tests.fuzz.mutation import mutated, tokens_of
from tests.fuzz.targets import TARGETS
from tests.support.effort import scaled


@pytest.mark.parametrize("name", TARGETS)
def test_any_text_works_or_is_refused_with_a_message(name):
    check_mutations(TARGETS[name])


def check_mutations(target):
    random = Random(1)
    for seed in target.seeds:
        target.read(seed)
    vocabulary = tokens_of(target.seeds)
    texts = [mutated(random.choice(target.seeds), vocabulary, random) for _ in range(scaled(150, quick=60))]
    assert {target.accepts(text) for text in texts} == {True, False}
