// XXH64 with the seed 0, which finds damage in an export at the speed of reading memory. It is
// here so that a deployment needs no library beyond tvm-ffi and TensorRT.
#ifndef TVM_TENSORRT_CHECKSUM_H_
#define TVM_TENSORRT_CHECKSUM_H_

#include <cstdint>
#include <string_view>
#include <vector>

namespace tvm_tensorrt {

// That of the parts, end to end.
uint64_t Xxh64(const std::vector<std::string_view>& parts);

}  // namespace tvm_tensorrt

#endif  // TVM_TENSORRT_CHECKSUM_H_
