"""The names and codes of languages, from ISO 639. A name here is in lower case, with underscores between its words."""

import functools
import re
from typing import NamedTuple

# A code, and then a script or a region, as in eng_latn, pt_br and zh_hans_cn.
_TAG = re.compile(r"(?P<code>[a-z]{2,3})(?P<script>_[a-z]{4})?(_[a-z]{2})?")
_NAME = re.compile(r"\w{2,30}")
# The standard has "Modern Greek (1453-)" and "Swahili (macrolanguage)".
_QUALIFIER = re.compile(r"^Modern | \(.*\)$")


class Language(NamedTuple):
    """The language that a column is named after."""

    code: str  # Its shortest.
    is_major: bool  # It has a code of two letters. Among the thousands of others are Even, Male, `yes` and `oui`.
    is_spelt_out: bool  # The column has its name, not its code.


def language_of(name: str) -> Language | None:
    """The language that `name` stands for, such as Yoruba for `yoruba`, `yo`, `yor` and `yor_latn`."""
    if not _NAME.fullmatch(name):
        return None
    tag = _TAG.fullmatch(name)
    if tag and tag["script"] and tag["code"] in _languages():
        return _languages()[tag["code"]]._replace(is_major=True)  # With a script, it can be nothing else.
    return _languages().get(tag["code"] if tag else name) or _languages().get(name)


@functools.cache
def _languages() -> dict[str, Language]:
    import pycountry

    found = {}
    # Major languages come last, to win a name that another has too.
    for entry in sorted(pycountry.languages, key=lambda entry: hasattr(entry, "alpha_2")):
        language = Language(getattr(entry, "alpha_2", entry.alpha_3), hasattr(entry, "alpha_2"), is_spelt_out=False)
        for code in (language.code, entry.alpha_3, getattr(entry, "bibliographic", entry.alpha_3)):
            found[code] = language
        name = "_".join(_QUALIFIER.sub("", entry.name).casefold().replace("-", " ").split())
        found[name] = language._replace(is_spelt_out=True)
    return found
