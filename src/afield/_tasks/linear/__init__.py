"""What the tasks share whose head has one independent output for each tag or number."""
