"""Validation and conversion of scalar and array arguments."""
