"""`wakeline demo`: acts that show the runtime's promises, each with its evidence.

An act is an async function of the stage. Its docstring is its title.
"""
