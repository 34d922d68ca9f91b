"""LLM-POET's environments: terrains of voxels, their generators, and the robot that learns to cross them."""
