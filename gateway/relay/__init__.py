"""The way to model services: one client for the model agent, relayed agents, users and judges."""
