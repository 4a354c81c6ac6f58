"""Many runs: searches and sweeps, on local processes or on Dask."""
