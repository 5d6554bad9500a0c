"""A user's own positional encodings, from the file that `model.position_file` names."""

from attnlab import user_code
from attnlab.storage import user_path
from configs.errors import UserError
from configs.schema import Config
from model.encoding import Own, names_of, parse
from model.positions import POSITIONS


def load_own_positions(config: Config) -> Own:
    """The file's encodings, or none if the model uses none of them."""
    if not config.model.own_code:
        return ()
    path = user_path(config.model.own_code)
    if not path.is_file():
        raise UserError(f"model.position_file: no such file: {path}")
    own = user_code.positions_in(user_code.run_file(path))
    for kind in own:
        if taken := POSITIONS.keys() & names_of(kind):
            raise UserError(f"{path}: {kind.__name__} would hide the built-in encoding {taken.pop()}. Rename it.")
    specs = config.model.position_paths.values()
    used = {parse(part, own)[0] for spec in specs for part in spec.split(":of=")}
    return own if used & set(own) else ()
