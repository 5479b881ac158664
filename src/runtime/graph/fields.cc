#include "graph/fields.h"

#include <limits>

#include "errors.h"

namespace tvm_tensorrt {
namespace {

bool IsUtf8(std::string_view text) {
  for (size_t i = 0; i < text.size();) {
    const auto lead = static_cast<unsigned char>(text[i++]);
    if (lead < 0x80) continue;
    if (lead < 0xC2 || lead > 0xF4) return false;
    const int tail = lead < 0xE0 ? 1 : lead < 0xF0 ? 2 : 3;
    uint32_t code = lead & (0x3F >> tail);
    for (int k = 0; k < tail; ++k, ++i) {
      if (i == text.size() || (text[i] & 0xC0) != 0x80) return false;
      code = code << 6 | (text[i] & 0x3F);
    }
    const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
    if (code < least[tail] || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) return false;
  }
  return true;
}

// tvm-ffi's parser recurses without a limit.
bool NestsTooDeeply(std::string_view text) {
  int depth = 0;
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      quoted = !quoted;
    } else if (quoted) {
      i += c == '\\';
    } else if (c == '[' || c == '{') {
      if (++depth > kMaxNesting) return true;
    } else if (c == ']' || c == '}') {
      --depth;
    }
  }
  return false;
}

}  // namespace

Field Field::Parse(std::string_view text, const char* what) {
  if (text.size() > kMaxDocumentBytes) {
    Refuse(what, " has ", text.size(), " bytes, past the limit of ", kMaxDocumentBytes);
  }
  if (NestsTooDeeply(text)) Refuse(what, " is nested past the limit of ", kMaxNesting, " levels");
  if (!IsUtf8(text)) Refuse(what, " is not UTF-8 text");
  ffi::String error;
  json::Value value = json::Parse(ffi::String(std::string(text)), &error);
  if (!error.empty()) Refuse(what, " is cut short or is not JSON: ", error);
  if (!value.as<json::Object>()) Refuse(what, " is not a JSON object");
  return Field(std::move(value), what);
}

json::Object Field::Object() const {
  auto object = value_.as<json::Object>();
  if (!object) Refuse("'", key_, "' must be an object");
  return *object;
}

std::optional<Field> Field::Find(const char* key) const {
  auto value = Object().Get(ffi::String(key));
  if (!value || *value == nullptr) return std::nullopt;
  return Field(*value, key);
}

Field Field::operator[](const char* key) const {
  auto field = Find(key);
  if (!field) Refuse("'", key, "' is missing");
  return *field;
}

std::vector<Field> Field::Members() const {
  std::vector<Field> members;
  for (const auto& [key, value] : Object()) members.emplace_back(value, Field(key, key_).String());
  return members;
}

std::vector<Field> Field::Items(size_t limit) const {
  auto array = value_.as<json::Array>();
  if (!array) Refuse("'", key_, "' must be a list");
  if (array->size() > limit) {
    Refuse("'", key_, "' has ", array->size(), " entries, past the limit of ", limit);
  }
  std::vector<Field> items;
  items.reserve(array->size());
  for (const json::Value& item : *array) items.emplace_back(item, key_);
  return items;
}

bool Field::Bool() const {
  auto value = value_.as<bool>();
  if (!value) Refuse("'", key_, "' must be true or false");
  return *value;
}

int64_t Field::Int() const {
  auto value = value_.as<int64_t>();
  if (!value) Refuse("'", key_, "' must hold whole numbers");
  return *value;
}

double Field::Number() const {
  if (auto value = value_.as<double>()) return *value;
  if (auto value = value_.as<int64_t>()) return static_cast<double>(*value);
  if (auto text = value_.as<ffi::String>()) {
    if (*text == "inf") return std::numeric_limits<double>::infinity();
    if (*text == "-inf") return -std::numeric_limits<double>::infinity();
    if (*text == "nan") return std::numeric_limits<double>::quiet_NaN();
  }
  Refuse("'", key_, "' must be a number");
}

std::string Field::String() const {
  auto value = value_.as<ffi::String>();
  if (!value) Refuse("'", key_, "' must hold text");
  std::string text = *value;
  if (text.size() > kMaxNameBytes) {
    Refuse("'", key_, "' holds text past the limit of ", kMaxNameBytes, " bytes");
  }
  // Escapes can spell both, and TensorRT takes names as C strings.
  if (text.find('\0') != std::string::npos || !IsUtf8(text)) {
    Refuse("'", key_, "' holds a NUL or a lone surrogate");
  }
  return text;
}

std::string Field::Name() const {
  std::string text = String();
  if (text.empty()) Refuse("'", key_, "' is empty");
  return text;
}

Dims Field::Ints(size_t limit) const {
  Dims values;
  for (const Field& item : Items(limit)) values.push_back(item.Int());
  return values;
}

}  // namespace tvm_tensorrt
