"""What the columns mean and how a rate becomes motion. Pure numpy: no clock, socket or state."""
