"""Timings of the public calls, beside the peers. Run `make bench`, or `make bench ONLY=name`."""
