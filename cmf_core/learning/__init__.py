"""Learners that any model may use: spectral embedding, term weighting, cold start and a listwise network."""
