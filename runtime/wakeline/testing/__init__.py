"""Parts for testing agents, and journals, with no key and no network."""
