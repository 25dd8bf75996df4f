"""New texts from old ones, by whole tokens, so that most get past the first check of a parser."""

import re

_TOKEN = re.compile(r"""\s+|\w+|"[^"\s]*"|'[^'\s]*'|.""", re.DOTALL)
ODD_TOKENS = [
    *(
        "\0",
        "\n",
        "\r",
        "\f",
        "\\",
        "\\\\",
        '"',
        "'",
        "é",
        "²",
        "٣",
        "ſ",
        "İ",
        "\u2028",
        "\ufeff",
        "\U0001f600",
    ),
    *("0", "-0.0", "-1", "1e308", "1e999", "nan", "null", "[]", "{}", '""', "''", r'"\ud800"', r'"\u0000"'),
    *(str(2**63 - 1), str(2**63), str(2**64), "9" * 400, "9" * 5000, "0x" + "f" * 3700, "a" * 300),
]


def tokens_of(texts):
    return sorted({token for text in texts for token in _TOKEN.findall(text)})


def mutated(text, vocabulary, random):
    tokens = _TOKEN.findall(text) or [""]
    for _ in range(random.choice([1, 1, 1, 2, 4])):
        start = random.randrange(len(tokens) + 1)
        stop = start + random.choice([0, 1, 1, 1, 2, 6])
        other = random.choice(ODD_TOKENS if random.random() < 0.3 else vocabulary)
        elsewhere = tokens[random.randrange(len(tokens) + 1) :][: stop - start + 1]
        repeated = tokens[start:stop] * random.choice([2, 45, 300])
        tokens[start:stop] = random.choice([[other], [other], [other], [], elsewhere, repeated])
    return "".join(tokens)
