"""The delay and the cost of paced streams: `python -m bench.streams --help`."""
