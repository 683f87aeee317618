"""From users' tables to numbered labels, and from results back to frames."""
