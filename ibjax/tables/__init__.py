"""Dense, sparse and sharded tables, and the one kernel that runs on them."""
