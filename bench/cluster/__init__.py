"""Benchmarks on PostgreSQL: beside LangGraph, one worker against two, and taking over."""
