"""Group statistics: arrays in, arrays out. NaN marks a missing value throughout."""
