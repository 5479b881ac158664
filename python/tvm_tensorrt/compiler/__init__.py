"""From an operator program to regions, and from each region to a layer graph. It knows no TVM."""
