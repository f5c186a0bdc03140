"""One module per family, each with `workloads(tables)`."""
