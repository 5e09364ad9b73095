"""What every job is made of, as plain arrays. Nothing here needs GDAL, xarray or torch."""
