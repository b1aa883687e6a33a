"""Reading tables, fetching the public studies, and checking that a job fits in memory."""
