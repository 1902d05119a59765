"""What every SQL backend shares: the rules of a transaction, and group commit."""
