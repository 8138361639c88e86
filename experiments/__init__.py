"""Studies, benchmarks and data loaders. README.md lists the commands."""
