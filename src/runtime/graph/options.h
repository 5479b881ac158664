// The options that a layer graph carries, which ir/option_schema.py declares.
#ifndef TVM_TENSORRT_OPTIONS_H_
#define TVM_TENSORRT_OPTIONS_H_

#include <initializer_list>
#include <optional>
#include <string>

#include "graph/fields.h"
#include "graph/gpus.h"

namespace tvm_tensorrt {

// How far an option travels. Each scope includes those before it.
enum class Scope { kRuntime, kPlan, kDriver };

struct OptionInfo {
  Scope scope;
  const char* key;
  bool always_stored;
  const char* variable;  // "" where it has none
  const char* expected;  // what a value must be, in words
  int64_t most;
  std::initializer_list<const char*> choices;
};

// `struct Options`, and ForEachOption, which calls `visit(info, &Options::member)`.
#include "generated/options.inc"

// `options`, with those that `field` names replaced. Other keys are ignored.
Options ReadOptions(const Field& field, Options options = {});

// The options that reach `scope`. Unless `all`, a default is left out where the schema allows.
json::Object ToJson(const Options& options, Scope scope, bool all = true);

// Equal for options that give the same plan.
inline std::string PlanKey(const Options& options) {
  return json::Stringify(ToJson(options, Scope::kPlan, /*all=*/false));
}

}  // namespace tvm_tensorrt

#endif  // TVM_TENSORRT_OPTIONS_H_
