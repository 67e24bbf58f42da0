"""streamfit and its peers, in turns, on the same machine, broker and data. Run with `make bench`."""
