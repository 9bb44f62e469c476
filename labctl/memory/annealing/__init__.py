"""Time evolution under Λ(t)·H_i + H_p: one splitting method, and a back end for each driver and size."""
