"""Holdout validation and the other tools that choose among models."""
