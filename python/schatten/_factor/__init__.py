"""CP, Tucker and coupled factor models."""
