"""Models whose descriptor is made of moments of one embedding: se_e2_a and its relatives."""
