"""What models keep of a log: histories in time, sums over users, and side tables."""
