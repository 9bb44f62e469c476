"""What to play: sequences, probe limits, Bruker text and sampled waveforms."""
