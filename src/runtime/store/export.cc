#include "store/export.h"

#include <cstring>

#include "errors.h"
#include "store/checksum.h"

namespace tvm_tensorrt {
namespace {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "exports and constants are little-endian");

constexpr std::string_view kMagic = "TVM-TRT\n";
constexpr uint64_t kExportVersion = 2;
constexpr size_t kAlignment = 8;  // that of the widest dtype

size_t Padding(size_t size) { return -size % kAlignment; }

void AppendNumber(std::string* out, uint64_t number) {
  out->append(reinterpret_cast<const char*>(&number), sizeof(number));
}

class SectionReader {
 public:
  explicit SectionReader(std::string_view bytes) : rest_(bytes) {}

  uint64_t Number() {
    uint64_t number;
    std::memcpy(&number, Take(sizeof(number)).data(), sizeof(number));
    return number;
  }

  std::string_view Section() {
    const std::string_view section = Take(Number());
    Take(Padding(section.size()));
    return section;
  }

  uint64_t LastNumber() {
    const std::string_view before = Take(rest_.size() - sizeof(uint64_t));
    const uint64_t number = Number();
    rest_ = before;
    return number;
  }

  bool AtEnd() const { return rest_.empty(); }

 private:
  std::string_view Take(uint64_t size) {
    if (size > rest_.size()) Refuse("the tvm-tensorrt export is cut short or damaged");
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  std::string_view rest_;
};

json::Object Describe(const Plan& plan) {
  json::Object object = ToJson(plan.options, Scope::kPlan);
  object.Set("flavour", plan.flavour);
  object.Set("version", plan.version);
  object.Set("gpu", plan.gpu);
  object.Set("range", ToJson(plan.range));
  return object;
}

Plan ReadPlan(const Field& field, const Signature& signature, Blob blob) {
  Dims declared;
  for (const Input& input : signature.inputs) {
    declared.insert(declared.end(), input.shape.begin(), input.shape.end());
  }
  const Options options = ReadOptions(field, signature.options);
  return {std::move(blob),           ReadRange(field["range"], declared), options,
          field["flavour"].String(), field["version"].String(),           field["gpu"].String()};
}

Field ReadManifest(SectionReader& reader) {
  return Field::Parse(reader.Section(), "the tvm-tensorrt export's manifest");
}

// `reader` stands before the manifest, which may be the damaged part.
[[noreturn]] void RefuseAsDamaged(SectionReader reader) {
  std::string name = "?";
  try {
    name = ReadManifest(reader)["name"].Name();
  } catch (const ffi::Error&) {
  }
  Refuse("TensorRT region '", name, "': its export is cut short or damaged, and fails its ",
         "checksum. Copy or compile the library again");
}

Signature ReadStoredSignature(const Field& field) {
  Signature signature = ReadSignature(field);
  for (const Field& output : field["outputs"].Items(kMaxArguments)) {
    CheckPassable(signature.outputs.emplace_back(ReadTensorType(output)));
  }
  if (signature.outputs.empty()) Refuse("the export lists no output");
  return signature;
}

}  // namespace

std::string WriteExport(const RegionContents& contents) {
  json::Object manifest{{"name", contents.signature.name}};
  if (contents.plan) manifest.Set("plan", Describe(*contents.plan));
  if (!contents.source) manifest.Set("signature", ToJson(contents.signature));
  const std::string manifest_text = json::Stringify(manifest);

  std::vector<std::string_view> sections = {manifest_text};
  if (contents.plan) sections.push_back(contents.plan->blob.bytes);
  if (contents.source) {
    sections.push_back(contents.source->text);
    for (const ffi::Tensor& data : contents.source->constants) sections.push_back(BytesOf(data));
  }

  size_t total = kMagic.size() + 2 * sizeof(uint64_t);
  for (std::string_view section : sections) total += sizeof(uint64_t) + section.size() + kAlignment;
  std::string out;
  out.reserve(total);
  out += kMagic;
  AppendNumber(&out, kExportVersion);
  for (std::string_view section : sections) {
    AppendNumber(&out, section.size());
    out += section;
    out.append(Padding(section.size()), '\0');
  }
  AppendNumber(&out, Xxh64(out));
  return out;
}

RegionContents ReadExport(Blob blob) {
  if (blob.bytes.substr(0, kMagic.size()) != kMagic) {
    Refuse("these bytes are not a tvm-tensorrt export");
  }
  if (reinterpret_cast<uintptr_t>(blob.bytes.data()) % kAlignment != 0) {
    blob = Blob::From(std::string(blob.bytes));
  }
  SectionReader reader(blob.bytes.substr(kMagic.size()));
  // Every version begins with the manifest and its name, so that a refusal can name the region.
  const uint64_t version = reader.Number();
  if (version == kExportVersion) {
    const SectionReader whole = reader;
    const std::string_view covered = blob.bytes.substr(0, blob.bytes.size() - sizeof(uint64_t));
    if (reader.LastNumber() != Xxh64(covered)) RefuseAsDamaged(whole);
  }
  const Field manifest = ReadManifest(reader);
  const std::string name = manifest["name"].Name();

  RegionContents contents;
  const std::optional<Field> plan = manifest.Find("plan");
  const std::optional<Field> signature = manifest.Find("signature");
  std::string_view plan_bytes, text;
  ffi::Array<ffi::Tensor> constants;
  WithinRegion(name, [&] {
    if (version < 1 || version > kExportVersion) {
      Refuse("its export has format version ", version, ", and this release reads up to version ",
             kExportVersion, ". Upgrade tvm-tensorrt");
    }
    if (plan) plan_bytes = reader.Section();
    if (signature) {
      if (!plan) Refuse("the export holds neither a graph nor a plan");
      if (!reader.AtEnd()) Refuse("the export has bytes past its end");
      contents.signature = ReadStoredSignature(*signature);
      return;
    }
    text = reader.Section();
    while (!reader.AtEnd()) {
      if (constants.size() == kMaxConstants) Refuse("the export has too many constants");
      constants.push_back(ViewAsConstant(reader.Section(), blob.owner));
    }
  });
  if (!signature) {
    contents.source = std::make_shared<GraphSource>(ReadGraph(text, constants, name));
    contents.signature = contents.source->graph.signature;
  }
  if (plan) {
    contents.plan = WithinRegion(
        name, [&] { return ReadPlan(*plan, contents.signature, {plan_bytes, blob.owner}); });
  }
  return contents;
}

}  // namespace tvm_tensorrt
