"""The names and codes of languages, from Unicode's locale data."""

import functools
import re

# A code, and then a script or a region, as in eng_Latn, pt_BR and zh_Hans_CN.
_TAG = re.compile(r"([a-z]{2,3})(_[a-z]{4})?(_[a-z]{2})?")


def language_of(name: str) -> str | None:
    """The code of the language that a column is named after: `yo` for `yoruba`, `yo`, `yor` or `yor_latn`.

    Args:
        name: In lower case, with underscores between its words.
    """
    tag = _TAG.fullmatch(name)
    return _codes_by_name().get(name) or (_codes().get(tag[1]) if tag else None)


def is_language_name(name: str) -> bool:
    """Whether `name`, in lower case with underscores, is a language's English name rather than its code."""
    return name in _codes_by_name()


@functools.cache
def _codes_by_name() -> dict[str, str]:
    import babel

    names = babel.Locale("en").languages
    return {"_".join(name.casefold().replace("-", " ").split()): code for code, name in names.items()}


@functools.cache
def _codes() -> dict[str, str]:
    """Each language's shortest code, under that and under its codes of three letters."""
    import babel.core

    codes = {code: code for code in _codes_by_name().values()}
    for alias, tag in babel.core.get_global("language_aliases").items():
        if len(alias) == 3:
            codes.setdefault(alias, tag.partition("_")[0])
    return codes
