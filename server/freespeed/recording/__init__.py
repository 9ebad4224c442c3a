"""The flight recorder: the engine's input and output as MCAP files, and their replay."""
