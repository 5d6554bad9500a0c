"""The attention page: one file that fetches nothing."""

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from attnlab.runs.views import Attention, AttentionMap
from attnlab.storage import write_text
from configs.errors import UserError

MOST_WEIGHTS = 2**26  # They make a page of 180 MB.


def write_page(attentions: Sequence[Attention], path: Path) -> None:
    check_size(attentions)
    inputs = [
        each._asdict() | {"maps": [_packed(kind, found) for kind, found in each.maps.items()]} for each in attentions
    ]
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    write_text(path, environment.get_template("attention.html.jinja").render(inputs=inputs))


def check_size(attentions: Sequence[Attention]) -> None:
    if sum(found.weights.size for each in attentions for found in each.maps.values()) > MOST_WEIGHTS:
        raise UserError(f"These inputs have over {MOST_WEIGHTS:,} attention weights. Give fewer, or shorter ones.")


def _packed(kind: str, found: AttentionMap) -> dict[str, Any]:
    layers, heads, _, _ = found.weights.shape
    packed = base64.b64encode((found.weights.clip(0, 1) * 65535).round().astype("<u2").tobytes()).decode()
    return found._asdict() | {"kind": kind, "layers": layers, "heads": heads, "weights": packed}
