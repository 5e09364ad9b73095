# From a clone: micromamba create -f environment.yml && micromamba activate lulc-explorer
# The large compiled libraries come from conda-forge. pip adds the rest of what pyproject.toml asks for.
name: lulc-explorer
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.14
  - pytorch-cpu>=2.11  # or pytorch-gpu
  - numba>=0.61,<0.66  # as PyMC 5 requires
  - affine>=3
  - geopandas>=1.1
  - h5py
  - libgdal-netcdf
  - pyogrio>=0.12
  - rasterio>=1.4
  - rioxarray>=0.19
  - scikit-image>=0.25
  - pip
  - pip:
      - .
