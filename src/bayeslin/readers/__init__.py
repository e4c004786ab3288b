"""Frames, files and Dask collections as tables, and results as frames or CSV."""
