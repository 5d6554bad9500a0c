"""Files -> examples -> token arrays on disk -> batches."""
