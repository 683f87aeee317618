"""Sparse counts of events: cells, histories in time, item-kNN tables and attributes."""
