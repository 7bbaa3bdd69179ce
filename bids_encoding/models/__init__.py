"""Encoding and decoding models: arrays in, arrays out. `docs/mathematics.md` has the formulas.

Axis names: a *volume* is a step of story time, a *row* is a modelled volume, a *target* is a
parcel or voxel, and a *band* is a group of columns that share one penalty.
"""
