"""The named string strategies. The words are Faker's; they are picked and joined a column at a time."""

import re
from collections.abc import Callable, Iterable
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
import polars as pl

from generators.datagen.cells import Cells, in_lists
from generators.datagen.column import Column, Maker
from generators.datagen.draws import ascii_rows
from infrastructure.errors import InputError

Texts = Callable[[Cells], pl.Series]
MAX_PARTS = 1000


def _faker(provider: str) -> Any:
    return import_module(f"faker.providers.{provider}").Provider


def _user_agents() -> list[str]:
    from faker import Faker

    faker = Faker("en_US")
    faker.seed_instance(0)
    # The other browsers' texts hold today's date, which would break the promise of a seed.
    return [faker.chrome() if number % 3 else faker.safari() for number in range(500)]


_WORDS: dict[str, Callable[[], Iterable[Any]]] = {
    "word": lambda: _faker("lorem.la").word_list,
    "first_name": lambda: sorted(_faker("person.en_US").first_names),
    "last_name": lambda: _faker("person.en_US").last_names,
    "title": lambda: sorted({*_faker("person.en_US").prefixes_female, *_faker("person.en_US").prefixes_male}),
    "suffix": lambda: _faker("person.en_US").suffixes_male,
    "domain_suffix": lambda: _faker("internet").tlds,
    "user_agent": _user_agents,
    "company_suffix": lambda: _faker("company").company_suffixes,
    "buzzword": lambda: _faker("company").catch_phrase_words[0],
    "buzzword_middle": lambda: _faker("company").catch_phrase_words[1],
    "buzzword_tail": lambda: _faker("company").catch_phrase_words[2],
    "bs_verb": lambda: _faker("company").bsWords[0],
    "bs_adj": lambda: _faker("company").bsWords[1],
    "bs_noun": lambda: _faker("company").bsWords[2],
    "profession": lambda: _faker("job").jobs,
    "industry": lambda: _INDUSTRIES.split(),
    "currency_code": lambda: (code for code, _ in _faker("currency").currencies),
    "currency_name": lambda: (name for _, name in _faker("currency").currencies),
    "currency_symbol": lambda: _faker("currency").currency_symbols.values(),
    "city_prefix": lambda: _faker("address.en_US").city_prefixes,
    "city_suffix": lambda: _faker("address.en_US").city_suffixes,
    "country_name": lambda: _faker("address.en_US").countries,
    "country_code": lambda: _faker("address").alpha_2_country_codes,
    "street_suffix": lambda: _faker("address.en_US").street_suffixes,
    "time_zone": lambda: (zone for country in _faker("date_time").countries for zone in country.timezones),
    "state_name": lambda: _faker("address.en_US").states,
    "state_abbr": lambda: _faker("address.en_US").states_abbr,
    "secondary_address_type": lambda: ("Apt.", "Suite"),
    "file_extension": lambda: (one for group in _faker("file").file_extensions.values() for one in group),
}
_INDUSTRIES = (
    "Aerospace Agriculture Automotive Banking Biotechnology Chemicals Construction Education Electronics "
    "Fishing Forestry Healthcare Hospitality Insurance Logistics Manufacturing Media Mining Pharmaceuticals "
    "Railways Retail Robotics Shipping Software Telecommunications Textiles Tourism Utilities Energy"
)

# In braces: another strategy (in lower case if it ends in "!"), or a range of numbers, in hex with an "x".
_TEMPLATES = {
    "name": ["{first_name} {last_name}"],
    "name_with_title": ["{title} {name}"],
    "phone_number": ["{200-999}-{200-999}-{0000-9999}", "({200-999}) {200-999}-{0000-9999}"],
    "cell_number": ["{200-999}-{200-999}-{0000-9999}"],
    "username": ["{first_name!}.{last_name!}", "{first_name!}_{last_name!}{1-99}", "{first_name!}{1-9999}"],
    "email": ["{username}@example.com", "{username}@example.org", "{username}@example.net"],
    "password": ["{last_name}{00-99}-{word}{x0000-ffff}"],
    "ipv4": ["{1-223}.{0-255}.{0-255}.{1-254}"],
    "ipv6": [":".join(["{x2000-3fff}", *["{x0-ffff}"] * 7])],
    "ip": ["{ipv4}", "{ipv6}"],
    "mac_address": [":".join(["{x00-ff}"] * 6)],
    "company_name": ["{last_name} {company_suffix}", "{last_name} and {last_name} {company_suffix}"],
    "catch_phrase": ["{buzzword} {buzzword_middle} {buzzword_tail}"],
    "bs": ["{bs_verb} {bs_adj} {bs_noun}"],
    "city_name": ["{city_prefix} {first_name}", "{first_name}{city_suffix}", "{last_name}{city_suffix}"],
    "street_name": ["{first_name} {street_suffix}", "{last_name} {street_suffix}"],
    "secondary_address": ["{secondary_address_type} {1-999}"],
    "zip_code": ["{00501-99950}"],
    "post_code": ["{zip_code}", "{zip_code}-{0000-9999}"],
    "building_number": ["{1-99}", "{100-9999}"],
    "latitude": ["{0-89}.{000-999}{000-999}", "-{0-89}.{000-999}{000-999}"],
    "longitude": ["{0-179}.{000-999}{000-999}", "-{0-179}.{000-999}{000-999}"],
    "isbn": ["{isbn10}", "{isbn13}"],
    "file_name": ["{word}.{file_extension}"],
    "dir_path": ["/{word}/{word}", "/{word}/{word}/{word}"],
    "file_path": ["{dir_path}/{file_name}"],
}
# What is repeated, the default range of how often, and what stands between.
_RUNS = {
    "words": ("word", (1, 10), " "),
    "sentence": ("word", (4, 12), " "),
    "sentences": ("sentence", (1, 5), " "),
    "paragraph": ("sentence", (3, 7), " "),
    "paragraphs": ("paragraph", (1, 4), "\n"),
}
_WEIGHTS = {"word": 16, "sentence": 200, "paragraph": 1400}
# The fixed first digits, the weight of each digit before the check digit, and the modulus.
_CHECKED = {
    "credit_card_number": ((4,), (2, 1) * 7 + (2,), 10),
    "isbn10": ((), tuple(range(10, 1, -1)), 11),
    "isbn13": ((9, 7, 8), (1, 3) * 6, 10),
}
NAMES = (*_WORDS, *_TEMPLATES, *_RUNS, *_CHECKED)


def named_text(column: Column) -> Maker:
    if column.type.family != "text":
        raise column.refuse_type("text")
    make, weight = _texts(column.strategy), 200
    if column.strategy in _RUNS:
        part, default, _ = _RUNS[column.strategy]
        counts = column.lengths(default)
        if counts[1] > MAX_PARTS + 1:
            raise InputError(f"A text has at most {MAX_PARTS:,} of these.", "range")
        make, weight = _run(column.strategy, counts), _WEIGHTS[part] * counts[1]
    longest = column.type.longest
    return Maker(make if longest is None else lambda cells: make(cells).str.slice(0, longest), weight)


@cache
def _texts(name: str) -> Texts:
    if name.endswith("!"):
        return lambda cells: _texts(name[:-1])(cells).str.to_lowercase()
    if name in _TEMPLATES:
        return _one_of([_template(template) for template in _TEMPLATES[name]])
    if name in _RUNS:
        return _run(name, _RUNS[name][1])
    if name in _CHECKED:
        return lambda cells: _with_check_digit(name, cells)
    words = pl.Series(list(_WORDS[name]() if name in _WORDS else _numerals(name)), dtype=pl.String)
    return lambda cells: words.gather(cells.below(len(words)))


def _numerals(span: str) -> list[str]:
    base, style = (16, "x") if span.startswith("x") else (10, "d")
    first, last = span.removeprefix("x").split("-")
    return [f"{number:0{len(first)}{style}}" for number in range(int(first, base), int(last, base) + 1)]


def _template(template: str) -> Texts:
    pieces = re.split(r"[{}]", template)  # plain text and names, in turn

    def make(cells: Cells) -> pl.Series:
        parts = [_texts(piece)(cells.of(str(at))) if at % 2 else piece for at, piece in enumerate(pieces)]
        return pl.select(pl.concat_str(map(pl.lit, parts))).to_series()

    return make


def _one_of(forms: list[Texts]) -> Texts:
    def make(cells: Cells) -> pl.Series:
        every_form = pl.concat([form(cells) for form in forms])
        chosen = cells.of("form").below(len(forms)).view(np.int64)
        return every_form.gather(chosen * len(cells) + np.arange(len(cells)))

    return forms[0] if len(forms) == 1 else make


def _run(name: str, counts: tuple[int, int]) -> Texts:
    part, _, between = _RUNS[name]

    def make(cells: Cells) -> pl.Series:
        lengths = cells.of("count").below(counts[1] - counts[0]).view(np.int64) + counts[0]
        text = in_lists(_texts(part)(cells.elements(lengths).of(part)), lengths).list.join(between)
        return text.str.head(1).str.to_uppercase() + text.str.slice(1) + "." if name == "sentence" else text

    return make


def _with_check_digit(name: str, cells: Cells) -> pl.Series:
    prefix, weights, modulus = _CHECKED[name]
    digits = cells.below(10 ** len(weights)).view(np.int64)[:, None] // 10 ** np.arange(len(weights)) % 10
    digits[:, : len(prefix)] = prefix
    products = digits * weights
    if name == "credit_card_number":  # Luhn adds up the digits of each product
        products = products // 10 + products % 10
    digits = np.column_stack([digits, -products.sum(axis=1) % modulus])
    return ascii_rows(np.frombuffer(b"0123456789X", np.uint8)[digits])
