"""Running many configs, on local processes or on Dask."""
