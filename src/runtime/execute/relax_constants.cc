// Relax's RunCodegen names every constant in a region and, once the code generator has returned,
// stores all that it named in the executable. A region owns its weights, and TVM has no way to say
// so, which leaves taking their names out of RunCodegen's own map. Python cannot change a Map.
#include <tvm/ffi/container/array.h>
#include <tvm/ffi/container/map.h>
#include <tvm/ffi/reflection/registry.h>
#include <tvm/ffi/string.h>

#include <string>
#include <unordered_set>
#include <vector>

namespace tvm_tensorrt {
namespace {

namespace ffi = tvm::ffi;

// A constant's name is one of `prefixes` followed by a number.
void ForgetConstants(const ffi::MapObj* names, const ffi::Array<ffi::String>& prefixes) {
  const std::unordered_set<std::string> ours(prefixes.begin(), prefixes.end());
  std::vector<ffi::Any> constants;
  for (const auto& [constant, name] : *names) {
    const auto text = name.cast<std::string>();
    if (ours.count(text.substr(0, text.find_last_not_of("0123456789") + 1))) {
      constants.push_back(constant);
    }
  }
  for (const ffi::Any& constant : constants) const_cast<ffi::MapObj*>(names)->erase(constant);
}

TVM_FFI_STATIC_INIT_BLOCK() {
  ffi::reflection::GlobalDef().def("tvm_tensorrt.forget_constants", ForgetConstants);
}

}  // namespace
}  // namespace tvm_tensorrt
