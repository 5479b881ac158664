"""The forms that a model takes, and the rules for their sizes. They know no TVM."""
