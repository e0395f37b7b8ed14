"""A formula's text to its terms. It is parsed, and never executed."""
