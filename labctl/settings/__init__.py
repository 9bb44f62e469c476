"""The files that users write: sample, experiment, instrument and measurements."""
