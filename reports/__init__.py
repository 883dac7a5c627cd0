"""What is made from saved results: statistics, exports and the viewer."""
