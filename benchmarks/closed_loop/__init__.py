"""The closed-loop benchmark: stock simulators, and frozen policies for their tasks."""
