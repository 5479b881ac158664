"""The bindings driver: TensorRT called through its Python package. See docs/architecture.md."""
