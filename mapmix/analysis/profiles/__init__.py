"""What the groups are like: their profiles on any columns, and the table by number of groups."""
