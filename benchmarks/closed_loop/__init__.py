"""The closed-loop benchmark: frozen robosuite tasks and the policies trained on them."""
