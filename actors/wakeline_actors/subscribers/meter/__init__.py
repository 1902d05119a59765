"""The meter: what each attempt used and cost, and the fixed overhead (rent) of every request."""
