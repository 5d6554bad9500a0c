"""What figures for papers share: their look, and fonts for any script."""

import contextlib
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import matplotlib
from matplotlib import font_manager

FORMATS = (".png", ".pdf", ".svg")
NO_DATE: dict[str, Any] = {"png": {}, "pdf": {"CreationDate": None}, "svg": {"Date": None}}

_STYLE: Any = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.25,
    "lines.markersize": 4,
    "savefig.dpi": 150,
    "text.parse_math": False,  # A name with dollar signs is no formula.
    "text.usetex": False,
    "svg.fonttype": "none",  # The browser's fonts have every script.
    "svg.hashsalt": "attnlab",
}
_FONT = "DejaVu Sans"
_LONGEST_LABEL = 48


@contextlib.contextmanager
def styled(labels: Iterable[str] = ()) -> Iterator[set[str]]:
    """Uses whichever installed fonts the labels need, and gives the characters that none has."""
    families, missing = [_FONT], _lacking(font_manager.findfont(_FONT), set(label("".join(labels), None)))
    installed = font_manager.findSystemFonts() if missing else []
    for path in sorted(installed, key=lambda path: ("regular" not in path.lower(), "sans" not in path.lower(), path)):
        with contextlib.suppress(RuntimeError, OSError):  # FreeType cannot scale bitmap fonts, such as emoji.
            if (left := _lacking(path, missing)) != missing:
                font_manager.fontManager.addfont(path)
                families, missing = [*families, font_manager.get_font(path).family_name], left
        if not missing:
            break
    # Publishers refuse Type 3, but Type 42 cannot hold the outlines of many other scripts' fonts.
    fonts = {"font.family": [*families, "sans-serif"], "pdf.fonttype": 42 if len(families) == 1 else 3}
    with matplotlib.rc_context(_STYLE | fonts), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield missing


def label(name: str, longest: int | None = _LONGEST_LABEL) -> str:
    text = "".join(character if character.isprintable() else " " for character in name)
    return text if not longest or len(text) <= longest else f"{text[: longest // 2]}…{text[1 - longest // 2 :]}"


def _lacking(path: str, characters: set[str]) -> set[str]:
    font = font_manager.get_font(path)
    return {character for character in characters if not font.get_char_index(ord(character))}
