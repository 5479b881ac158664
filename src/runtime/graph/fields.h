// Checked reading of JSON that nobody has vouched for.
#ifndef TVM_TENSORRT_FIELDS_H_
#define TVM_TENSORRT_FIELDS_H_

#include <tvm/ffi/container/array.h>
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/extra/json.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tvm_tensorrt {

namespace ffi = tvm::ffi;
namespace json = ffi::json;

using Dims = std::vector<int64_t>;

constexpr size_t kMaxDocumentBytes = size_t{64} << 20;
constexpr int kMaxNesting = 80;  // a layer's block takes four levels
constexpr size_t kMaxNameBytes = 4096;

// A JSON value with its key. Each reader throws, naming the key, where the type is another.
class Field {
 public:
  Field(json::Value value, std::string key) : value_(std::move(value)), key_(std::move(key)) {}

  // Refuses text that is too long, nested too deeply or not UTF-8 before it parses it.
  static Field Parse(std::string_view text, const char* what);

  Field operator[](const char* key) const;
  // Nothing where the key is absent or null.
  std::optional<Field> Find(const char* key) const;
  std::vector<Field> Members() const;
  std::vector<Field> Items(size_t limit) const;

  bool Bool() const;
  int64_t Int() const;
  double Number() const;  // also "inf", "-inf" and "nan"
  std::string String() const;
  std::string Name() const;  // a string that is not empty
  Dims Ints(size_t limit) const;

  bool is_null() const { return value_ == nullptr; }
  const std::string& key() const { return key_; }
  const json::Value& value() const { return value_; }

 private:
  json::Object Object() const;

  json::Value value_;
  std::string key_;
};

inline json::Array ToJson(const Dims& dims) { return json::Array(dims.begin(), dims.end()); }

}  // namespace tvm_tensorrt

#endif  // TVM_TENSORRT_FIELDS_H_
