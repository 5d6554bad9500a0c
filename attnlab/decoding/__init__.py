"""Search for the best output, over any model that can extend a batch of hypotheses by one token."""
