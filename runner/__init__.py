"""Runs episodes and jobs: it deploys, routes and grades."""
