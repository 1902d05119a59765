"""What the actor does in the world, one module for each kind of action that `decide` gives."""
