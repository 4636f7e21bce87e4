"""Rating logs: the public data sets, the synthetic one, and users' own files."""
