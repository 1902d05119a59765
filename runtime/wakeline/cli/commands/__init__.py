"""One module for each group of commands. `wakeline.cli.app` lists them."""
