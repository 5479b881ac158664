"""The forms that a model takes, and the rules for their sizes. They know neither TVM nor TensorRT."""
