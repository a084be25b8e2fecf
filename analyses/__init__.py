"""Studies and benchmarks. Run one from the repository root: `python -m analyses.table1`."""
