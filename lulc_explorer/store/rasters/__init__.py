"""Raster files and arrays, read a window at a time."""
