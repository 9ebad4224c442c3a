"""A policy for PushT that sees 96 × 96 pixels and the pusher's position, but not the block's pose.

It learnt from the demonstrations that people recorded for Diffusion Policy (Chi et al.).
"""
