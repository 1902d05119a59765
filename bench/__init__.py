"""Wakeline and its peers, side by side: `python -m bench --help`. See docs/benchmarks.md."""
