"""Reads other programs' conversations, and writes them as sessions."""
