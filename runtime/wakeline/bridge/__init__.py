"""Lets asyncio programs, and programs with no loop, use a runtime on a Trio thread."""
