"""Positional encodings by name. Each is one file and one entry in POSITIONS."""

from model.positions.alibi import ALiBi
from model.positions.cope import CoPE
from model.positions.fire import Fire
from model.positions.forgetting import Forgetting
from model.positions.kerple import Kerple
from model.positions.learned import Learned
from model.positions.none import NoPosition
from model.positions.pope import PoPE
from model.positions.randomized import Randomized
from model.positions.relative_2d import Relative2D
from model.positions.rope import RoPE
from model.positions.shape import Shape
from model.positions.shaw import Shaw
from model.positions.sinusoidal import Sinusoidal
from model.positions.t5 import T5
from model.positions.transformer_xl import TransformerXL
from model.positions.xpos import XPos

POSITIONS: dict[str, type] = {
    "none": NoPosition,
    "sinusoidal": Sinusoidal,
    "learned": Learned,
    "shaw": Shaw,
    "transformer_xl": TransformerXL,
    "t5": T5,
    "alibi": ALiBi,
    "rope": RoPE,
    "xpos": XPos,
    "kerple": Kerple,
    "fire": Fire,
    "cope": CoPE,
    "forgetting": Forgetting,
    "pope": PoPE,
    "randomized": Randomized,
    "shape": Shape,
}
IMAGE_POSITIONS: dict[str, type] = {"relative_2d": Relative2D}
