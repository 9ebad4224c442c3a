"""The highest rate within reach, forecast from the motion that has run at any rate."""
