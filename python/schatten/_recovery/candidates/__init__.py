"""The candidate models of the ensembles, one module for each model."""
