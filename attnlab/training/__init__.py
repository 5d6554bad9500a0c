"""The pure step, the optimisers, and the loop around them."""
