"""From a formula to the columns of Φ."""
