"""Studies and benchmarks. Run one from the repository root: `python -m analyses.papers.table1`."""
