# micromamba create -f environment.yml && micromamba activate pmlcore && pip install -e .
name: pmlcore
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - c-compiler
  - make
  - pip
  - h5netcdf>=1.6
  - h5py>=3.12
  - jinja2>=3.1
  - jsonschema>=4.20
  - matplotlib-base>=3.11
  - numpy>=2.3
  - pandas>=3.0
  - psutil>=5.9
  - pyarrow>=22
  - pyyaml>=6
  - rich>=13
  - scipy>=1.15
  - threadpoolctl>=3.5
  - typer>=0.19
  - xarray>=2025.8
  # conda-forge lacks these, or these versions.
  - pip:
      - chardet>=7.8
      - python-calamine>=0.12
      - snakemake>=9.19,<10
