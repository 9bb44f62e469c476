"""Coupled spins under rf, gradients and relaxation."""
