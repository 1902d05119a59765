"""The larger transitions of the fold. `core.fold` says which record takes which."""
