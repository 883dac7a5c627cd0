"""The adapters of other people's benchmarks. Each runs in the Python that has its benchmark."""
