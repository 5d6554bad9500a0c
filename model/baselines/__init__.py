"""What came before the Transformer. docs/models.md has the equations."""
