"""Reads training data in batches, from files, queries or the partitions of a Dask collection."""
