"""Prints the built-in price table, from the price list in a wheel of LiteLLM: prices.py WHEEL."""

import json
import re
import sys
import zipfile
from decimal import Decimal
from pathlib import Path
from typing import Any

LIST = "litellm/model_prices_and_context_window_backup.json"
MAKERS = ("anthropic", "openai", "gemini")
# Skep's name for each rate, and the list's.
RATES = {
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
    "cached": "cache_read_input_token_cost",
    "cache_write": "cache_creation_input_token_cost",
}
# These are billed for more than their tokens of text, or write no text.
NOT_BY_TEXT = re.compile(r"^ft:|audio|search|tts|image|omni|streaming|lyria|genie")
DATE = re.compile(r"-(\d{8}|\d{4}-\d\d-\d\d)$")
BAND = re.compile(r"input_cost_per_token_above_(\d+)k_tokens")
HEADING = """\
# List prices in US dollars per million tokens, at the standard tier. `scripts/prices` writes this file.
# The figures are those of the price list in LiteLLM {version}, by Berri AI, under the MIT licence.
"""


def rates(entry: dict[str, Any], suffix: str = "") -> list[str]:
    """The rates of one context band. A rate that the band doesn't state stays as it is below it."""
    stated = {
        ours: entry.get(theirs + suffix, entry.get(theirs))
        for ours, theirs in RATES.items()
    }
    return [
        f"{name} = {float(rate * 1_000_000)}"
        for name, rate in stated.items()
        if rate is not None
    ]


def price(name: str, entry: dict[str, Any]) -> str:
    """One model's inline table."""
    fields = rates(entry)
    bands = [found[1] for key in entry if (found := BAND.fullmatch(key))]
    if len(bands) > 1:
        sys.exit(
            f"{name} has {len(bands) + 1} context bands, and Skep's prices have two"
        )
    for thousands in bands:
        band = [
            f"above = {thousands}_000",
            *rates(entry, f"_above_{thousands}k_tokens"),
        ]
        fields.append(f"long_context = {{ {', '.join(band)} }}")
    return f"{{ {', '.join(fields)} }}"


def prices(listed: dict[str, dict[str, Any]], maker: str) -> dict[str, str]:
    """The maker's own models. The list gives 0 where it knows no price, so those are left out."""
    found = {}
    for key, entry in listed.items():
        name = key.removeprefix(f"{maker}/")
        writes = entry.get("mode") in ("chat", "responses") and not NOT_BY_TEXT.search(
            name
        )
        has_price = entry.get(RATES["input"]) and entry.get(RATES["output"])
        if entry.get("litellm_provider") == maker and writes and has_price:
            found[name] = price(name, entry)
    # Skep gives a dated snapshot its family's price.
    return {
        name: it
        for name, it in found.items()
        if not DATE.search(name) or found.get(DATE.sub("", name)) != it
    }


def main() -> None:
    wheel = Path(sys.argv[1])
    with zipfile.ZipFile(wheel) as archive:
        listed = json.loads(archive.read(LIST), parse_float=Decimal)
    print(HEADING.format(version=wheel.name.split("-")[1]), end="")
    for maker in MAKERS:
        print()
        for name, table in sorted(prices(listed, maker).items()):
            print(f'"{name}" = {table}')


if __name__ == "__main__":
    main()
