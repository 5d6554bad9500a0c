"""Pure Flax modules: no files, flags, logging or global state.

Array names end in their axes:

    B  rows of a batch      D  model width           H  heads
    T  query positions      F  MLP width             K  key size
    S  key positions        N  hypotheses of a row   V  value size, or vocabulary size in logits
    E  embedding size       G  a cell's gates        C  tokens of context, or channels
    Y, X  the rows and columns of an image
"""
