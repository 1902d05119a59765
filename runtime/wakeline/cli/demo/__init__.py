"""`wakeline demo`: scenarios that show the runtime's guarantees, each with its evidence.

A scenario is an async function that takes a `DemoContext`. Its docstring is printed as its title.
"""
