// Bytes that are shared, never copied.
#ifndef TVM_TENSORRT_BLOB_H_
#define TVM_TENSORRT_BLOB_H_

#include <memory>
#include <string>
#include <string_view>

namespace tvm_tensorrt {

struct Blob {
  std::string_view bytes;
  std::shared_ptr<const void> owner;

  static Blob From(std::string content) {
    auto owner = std::make_shared<const std::string>(std::move(content));
    return {*owner, owner};
  }
};

}  // namespace tvm_tensorrt

#endif  // TVM_TENSORRT_BLOB_H_
