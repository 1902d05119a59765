"""The meter: what each attempt used and cost, and what every request pays in rent."""
