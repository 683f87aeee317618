"""CMFClassifier and CMFRegressor: a shrunken state for each flattening. docs/estimators.md has the method."""
