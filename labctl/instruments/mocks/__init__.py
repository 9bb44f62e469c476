"""Mock instruments, which the real drivers reach through the same protocols as the hardware."""
