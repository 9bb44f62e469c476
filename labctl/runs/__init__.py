"""What a run leaves behind: its directory, its HDF5 file and its report."""
