# From a clone: micromamba create -f environment.yml && micromamba activate lulc-explorer
name: lulc-explorer
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - --constraint constraints.txt
      - .
