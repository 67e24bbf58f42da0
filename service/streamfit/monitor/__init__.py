"""What people see of a running engine: metrics, HTTP, the live page and the log."""
