"""Files -> pairs of sentences -> token arrays on disk -> packed batches."""
