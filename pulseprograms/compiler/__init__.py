"""From Ising weights to a sequence on two to four spins: layers, refocusing periods and a pseudo-pure preparation.

It works on plain arrays. The shaped pulses that it asks for, as `PulseTarget`s, are optimised by the caller.
"""
