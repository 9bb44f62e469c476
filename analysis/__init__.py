"""What came back: signals, spectra, doublets and verdicts. Knows no instrument and no expected answer."""
