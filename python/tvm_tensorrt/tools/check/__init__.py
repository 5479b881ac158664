"""What `tvm-tensorrt check` does: compare, find the first operator that differs, reproduce it."""
