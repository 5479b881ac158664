// BLAKE2b-256 (RFC 7693), for cache keys and checksums. It is here so that a deployment needs no
// library beyond tvm-ffi and TensorRT.
#ifndef TVM_TENSORRT_DIGEST_H_
#define TVM_TENSORRT_DIGEST_H_

#include <cstdint>
#include <string>
#include <string_view>

namespace tvm_tensorrt {

class Digest {
 public:
  static constexpr size_t kHexLength = 64;

  Digest();
  Digest& Add(std::string_view bytes);
  // Adds the length first, so that where one part ends counts too.
  Digest& AddPart(std::string_view bytes);
  std::string Hex() const;

 private:
  void Compress(bool last);

  uint64_t state_[8];
  uint64_t length_ = 0;
  char block_[128];
  size_t filled_ = 0;
};

}  // namespace tvm_tensorrt

#endif  // TVM_TENSORRT_DIGEST_H_
