"""No positional encoding (NoPE; Kazemnejad et al., 2023).

A decoder still learns order from its causal mask. An encoder sees a bag of tokens.
"""

from model.positions.base import Position


class NoPosition(Position):
    shift_invariant = True
