# NVIDIA's Triton with tvm-tensorrt behind its Python backend. This image has not been built.
# From the repository's root:
#
#   docker build -f docker/triton.Dockerfile -t tvm-tensorrt-triton .
#   docker run --rm --gpus all --shm-size 1g -p 127.0.0.1:8000-8002:8000-8002 \
#       -v "$PWD/models:/models:ro" tvm-tensorrt-triton
ARG TRITON_IMAGE=nvcr.io/nvidia/tritonserver:26.03-py3
FROM ${TRITON_IMAGE}

# The TVM that compiled the libraries, and a TensorRT: "relay" gives TVM 0.19, and "tensorrt" serves
# the GPUs that TensorRT-RTX does not.
ARG EXTRAS=relax,rtx

# The compiler stays, since Relay's adapter is compiled on first use.
RUN apt-get update \
    && apt-get install -y --no-install-recommends g++ \
    && rm -rf /var/lib/apt/lists/*

# The backend imports from the system's Python, and ignores PYTHONPATH.
COPY . /opt/tvm-tensorrt
RUN python3 -m pip install --no-cache-dir --break-system-packages "/opt/tvm-tensorrt[${EXTRAS}]"

CMD ["tritonserver", "--model-repository=/models"]
