"""Covariates from rasters, polygons and tables."""
