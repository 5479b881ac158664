// Compiles only if src/runtime/cuda/api.h agrees with NVIDIA's cuda.h. Prints each function's
// symbol as we spell it, then as cuda.h's macros do.
#include <cuda.h>

#include <cstdio>
#include <type_traits>

#include "cuda/api.h"

namespace cuda = tvm_tensorrt::cuda;

// Our declarations spell an enumeration as int, which is passed in the same way.
template <typename T>
struct Plain {
  static_assert(!std::is_enum_v<T> || sizeof(T) == sizeof(int));
  using Type = std::conditional_t<std::is_enum_v<T>, int, T>;
};
template <typename T>
struct Plain<T*> {
  using Type = std::conditional_t<std::is_enum_v<T>, int*, T*>;
};
template <typename R, typename... Args>
struct Plain<R (*)(Args...)> {
  using Type = typename Plain<R>::Type (*)(typename Plain<Args>::Type...);
};

static_assert(cuda::kSuccess == CUDA_SUCCESS);
static_assert(cuda::kNotReady == CUDA_ERROR_NOT_READY);
static_assert(cuda::kComputeCapabilityMajor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
static_assert(cuda::kComputeCapabilityMinor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
static_assert(cuda::kPointerContext == CU_POINTER_ATTRIBUTE_CONTEXT);
static_assert(cuda::kPointerDeviceOrdinal == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
static_assert(cuda::kStreamNonBlocking == CU_STREAM_NON_BLOCKING);
static_assert(cuda::kEventDefault == CU_EVENT_DEFAULT);
static_assert(cuda::kEventDisableTiming == CU_EVENT_DISABLE_TIMING);
static_assert(cuda::kCaptureStatusNone == CU_STREAM_CAPTURE_STATUS_NONE);
static_assert(cuda::kCaptureModeThreadLocal == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
static_assert(cuda::kCaptureModeRelaxed == CU_STREAM_CAPTURE_MODE_RELAXED);

#define TEXT(name) #name
#define EXPANDED(name) TEXT(name)
#define COMPARE(name, suffix, parameters)                                                    \
  static_assert(std::is_same_v<Plain<decltype(&cu##name)>::Type, decltype(cuda::Api::name)>, \
                #name);                                                                      \
  std::printf("%s %s\n", "cu" #name #suffix, EXPANDED(cu##name));

int main() {
  TVM_TENSORRT_CUDA_FUNCTIONS(COMPARE)
  auto number = [](CUstream stream) { return reinterpret_cast<uintptr_t>(stream); };
  return number(CU_STREAM_PER_THREAD) != cuda::kStreamPerThread || number(CU_STREAM_LEGACY) != 1;
}
