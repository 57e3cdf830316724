"""Runs users' extensions for the node that started this process."""
