"""Soft robots of voxels, by the model of Evolution Gym (Bhatia et al. 2021)."""
