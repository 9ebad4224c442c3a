"""A LeRobot policy that runs another under the dial. LeRobot imports each module, by its name."""
