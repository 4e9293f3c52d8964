"""The Timeline tab: counters by run as charts, above the same snapshots as a table."""
