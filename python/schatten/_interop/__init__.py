"""Conversion from and to labelled arrays, tables and the tensors of other libraries."""
