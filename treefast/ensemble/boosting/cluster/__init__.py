"""Data-parallel histogram boosting on a Dask cluster."""
