"""Adapters at the edge: other people's environments behind our gateway, and our tasks in their harnesses."""
