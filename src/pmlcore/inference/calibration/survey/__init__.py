"""Design-based intervals: a weighted model's sandwich, from its sampling units' scores."""
