#include "graph/options.h"

#include <algorithm>

#include "errors.h"

namespace tvm_tensorrt {
namespace {

void ReadOption(const Field& field, const OptionInfo&, bool* value) { *value = field.Bool(); }

void ReadOption(const Field& field, const OptionInfo& info, std::optional<int64_t>* value) {
  if (field.is_null()) return value->reset();
  *value = field.Int();
  if (**value < 0 || **value > info.most) Refuse("'", info.key, "' must be ", info.expected);
}

void ReadOption(const Field& field, const OptionInfo& info, std::string* value) {
  *value = field.String();
  if (std::count(info.choices.begin(), info.choices.end(), *value) == 0) {
    Refuse("'", info.key, "' must be ", info.expected);
  }
}

void ReadOption(const Field& field, const OptionInfo&, Gpus* gpus) {
  gpus->clear();
  if (field.is_null()) return;
  for (const Field& item : field.Items(64)) {
    const std::string name = item.String();
    if (name.size() < 5 || name.size() > 6 || name.compare(0, 3, "sm_") != 0 || name[3] == '0' ||
        name.find_first_not_of("0123456789", 3) != name.npos) {
      Refuse("'gpus' holds '", name, "', which is no architecture such as 'sm_89'");
    }
    if (std::count(gpus->begin(), gpus->end(), name) == 0) gpus->push_back(name);
  }
}

json::Value OptionValue(bool value) { return value; }
json::Value OptionValue(const std::string& value) { return value; }
json::Value OptionValue(std::optional<int64_t> value) { return ffi::Optional<int64_t>(value); }
json::Value OptionValue(const Gpus& gpus) { return json::Array(gpus.begin(), gpus.end()); }

}  // namespace

Options ReadOptions(const Field& field, Options options) {
  for (const Field& given : field.Members()) {
    ForEachOption([&](const OptionInfo& info, auto member) {
      if (given.key() == info.key) ReadOption(given, info, &(options.*member));
    });
  }
  return options;
}

json::Object ToJson(const Options& options, Scope scope, bool all) {
  const Options defaults;
  json::Object object;
  ForEachOption([&](const OptionInfo& info, auto member) {
    if (info.scope >= scope && (all || info.always_stored || options.*member != defaults.*member)) {
      object.Set(info.key, OptionValue(options.*member));
    }
  });
  return object;
}

}  // namespace tvm_tensorrt
