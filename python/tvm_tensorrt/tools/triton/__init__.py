"""Model repositories for NVIDIA's Triton Inference Server. See docs/guides/serving.md."""
