"""Environments whose state is Python objects, and the benchmarks that are written so."""
