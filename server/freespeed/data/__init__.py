"""Reading recordings and data sets as they are stored. `episodes.read_episodes` is the way in."""
