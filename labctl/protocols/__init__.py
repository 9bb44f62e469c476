"""Each protocol plans, acquires and analyses."""
