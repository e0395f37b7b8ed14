"""Model criticism: leave-one-out, the evidence, prior sensitivity and predictive checks."""
