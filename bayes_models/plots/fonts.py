"""Fallback fonts for labels in scripts that the figure's font lacks, such as Chinese."""

import warnings
from contextlib import suppress
from functools import cache
from typing import Any

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text


class MissingFontWarning(UserWarning):
    """No installed font has some characters of a label."""


def add_fallback_fonts(figure: Any) -> None:
    """Append installed font families to each text of `figure` that needs them."""
    unsupported_characters: set[str] = set()
    for text in figure.findobj(Text):
        if text.get_text().isascii():
            continue
        characters = frozenset(filter(str.isprintable, text.get_text()))
        font_path = font_manager.findfont(text.get_fontproperties())
        if missing_characters := _find_missing_characters(font_path, characters):
            families, remaining_characters = _find_font_families(missing_characters)
            text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *families])))
            unsupported_characters |= remaining_characters
    if unsupported_characters:
        warnings.warn(
            f"No installed font has the characters {''.join(sorted(unsupported_characters))!r}, "
            "so figures show boxes for them. Install a Noto font for their script, such as Noto "
            "Sans CJK (the package fonts-noto-cjk on Debian and Ubuntu), and restart Python.",
            MissingFontWarning,
            stacklevel=2,
        )


def _find_missing_characters(font_path: str, characters: frozenset[str]) -> frozenset[str]:
    font = FT2Font(font_path)
    return frozenset(
        character for character in characters if not font.get_char_index(ord(character))
    )


@cache
def _list_installed_fonts() -> list[font_manager.FontEntry]:
    """Return one upright font of each family, with sans-serif families first."""
    manager = font_manager.fontManager
    # Matplotlib's cached list lacks any font that was installed after it.
    for path in set(font_manager.findSystemFonts()) - {entry.fname for entry in manager.ttflist}:
        # These are raised for bitmap fonts and damaged files.
        with suppress(OSError, RuntimeError):
            manager.addfont(path)
    entries = {
        entry.name: entry
        for entry in manager.ttflist
        # The Last Resort fonts have a box for every character.
        if (entry.style, entry.weight) == ("normal", 400) and "Resort" not in entry.name
    }
    return sorted(entries.values(), key=lambda entry: ("Sans" not in entry.name, entry.name))


@cache
def _find_font_families(characters: frozenset[str]) -> tuple[list[str], frozenset[str]]:
    """Return families that together have `characters`, and the characters that none has."""
    families = []
    for entry in _list_installed_fonts():
        # The cached list also has fonts that were uninstalled.
        with suppress(OSError):
            missing_characters = _find_missing_characters(entry.fname, characters)
            if missing_characters != characters:
                families.append(entry.name)
                characters = missing_characters
        if not characters:
            break
    return families, characters
