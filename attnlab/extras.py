"""Libraries that only some tasks need."""

import importlib
from typing import Any

from configs.errors import UserError


def extra(module: str, name: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise UserError(f'This needs {module}. Install it with attnlab\'s extra: pip install ".[{name}]"') from None
