"""Legends: published ones, users' files, and the tables that rasters carry."""
