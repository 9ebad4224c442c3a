"""The state machine: chunks, rates and the time in, commands out. No I/O, clock or thread."""
