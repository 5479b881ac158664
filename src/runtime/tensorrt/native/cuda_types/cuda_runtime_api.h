// NvInfer.h includes this header for two pointer types, so these let it compile with no CUDA
// toolkit. The struct names are part of CUDA's ABI.
#ifndef TVM_TENSORRT_NATIVE_CUDA_TYPES_CUDA_RUNTIME_API_H_
#define TVM_TENSORRT_NATIVE_CUDA_TYPES_CUDA_RUNTIME_API_H_

using cudaStream_t = struct CUstream_st*;
using cudaEvent_t = struct CUevent_st*;

#endif  // TVM_TENSORRT_NATIVE_CUDA_TYPES_CUDA_RUNTIME_API_H_
