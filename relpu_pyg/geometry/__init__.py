"""Surfaces and the points on them: normals, sampling, distances to a mesh, geodesics and meshing."""
