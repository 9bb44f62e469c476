"""HTML reports: each is one page that needs no other file."""
