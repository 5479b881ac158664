"""Quantizes a float model's layer graphs, with ranges from sample data.

`sites` finds the layers, `observing` watches them in the simulator, and `planning` writes a recipe
for each. The recipes travel with the region, and `placing` applies them to its graph.
"""
