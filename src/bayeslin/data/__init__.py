"""Named columns from arrays, frames, files and Dask, block by block."""
