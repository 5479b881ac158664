// The TVM_TENSORRT_* environment variables that the runtime reads. See docs/reference/runtime.md.
#ifndef TVM_TENSORRT_ENVIRONMENT_H_
#define TVM_TENSORRT_ENVIRONMENT_H_

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "graph/options.h"
#include "store/cache.h"

namespace tvm_tensorrt {

struct Environment {
  std::string driver;      // "" for the default
  json::Object overrides;  // of the graph's options, by their keys
  EngineCache cache;
  bool simulate = false;
  bool int8 = false;
  bool multi_engine = false;

  // Throws, naming the variable, where a value cannot be understood.
  static Environment Read();

  Options Override(const Options& options) const {
    return ReadOptions(Field(overrides, "the environment"), options);
  }
};

// TVM_TENSORRT_CUDA_GRAPHS, which is read as engines and their contexts are made.
bool CudaGraphsEnabled();

// Tells whether the variables may have changed, cheaply enough for every call.
class EnvironmentWatch {
 public:
  void Record();
  // False before the first Record.
  bool Unchanged() const;

 private:
  // setenv and unsetenv change these pointers, so most of the text need not be read.
  std::vector<const char*> entries_;
  // Ours are compared too, since putenv's caller can rewrite one in place.
  std::vector<std::pair<const char*, std::string>> ours_;
};

}  // namespace tvm_tensorrt

#endif  // TVM_TENSORRT_ENVIRONMENT_H_
