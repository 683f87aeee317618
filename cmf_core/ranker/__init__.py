"""CMFRanker: a learned blend over the flattenings that keep the ranked mode. docs/ranker.md has the method."""
