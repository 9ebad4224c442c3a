"""What episodes came to at each rate. It has no I/O: `service/stored_log.py` stores the log."""
