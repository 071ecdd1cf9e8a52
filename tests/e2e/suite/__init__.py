"""Runs the scenarios against a cluster. See docs/development.md."""
