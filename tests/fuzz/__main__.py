"""Fuzzes one parser, guided by coverage: python -m tests.fuzz condition -max_total_time=60

It needs the group `fuzz`. Further options are libFuzzer's, and an input that fails is saved as crash-*.
"""

import sys
import tempfile
from pathlib import Path
from random import Random

import atheris

with atheris.instrument_imports(include=["telemetry", "streams", "data_collection", "generators"]):
    from tests.fuzz.mutation import mutated, tokens_of
    from tests.fuzz.targets import TARGETS

if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
    sys.exit(f"Name one of: {', '.join(TARGETS)}")
target = TARGETS[sys.argv[1]]
vocabulary = tokens_of(target.seeds)


def mutate(data, most, seed):
    if seed % 4 == 0:
        return atheris.Mutate(data, most)
    return mutated(data.decode(errors="replace"), vocabulary, Random(seed)).encode()[:most]


corpus = Path(tempfile.mkdtemp(prefix="tidegate-fuzz-"))
for number, text in enumerate(target.seeds):
    (corpus / str(number)).write_text(text, encoding="utf-8")
options = [sys.argv[0], str(corpus), "-timeout=10", "-max_len=8000", *sys.argv[2:]]
atheris.Setup(options, lambda data: target.accepts(data.decode(errors="replace")), custom_mutator=mutate)
atheris.Fuzz()
