// A driver that does nothing, for measuring and testing the runtime alone. Load this library and
// set TVM_TENSORRT_DRIVER=null. It serves regions whose outputs have static shapes.
#include <tvm/ffi/extra/json.h>
#include <tvm/ffi/function.h>

namespace {

namespace ffi = tvm::ffi;
namespace json = ffi::json;

json::Array OutputShapes(const json::Object& network) {
  json::Object declared;
  for (const auto& layer : network.at("layers").cast<ffi::Array<json::Object>>()) {
    for (const auto& output : layer.at("outputs").cast<ffi::Array<json::Object>>()) {
      declared.Set(output.at("name"), output.at("shape"));
    }
  }
  json::Array shapes;
  for (const auto& name : network.at("outputs").cast<json::Array>()) {
    shapes.push_back(declared.at(name));
  }
  return shapes;
}

ffi::Function Returning(ffi::Any value) {
  return ffi::Function::FromPacked([value](ffi::PackedArgs, ffi::Any* result) { *result = value; });
}

void Load(ffi::PackedArgs args, ffi::Any* result) {
  const auto network = json::Parse(args[3].cast<ffi::String>()).cast<json::Object>();
  const json::Object context{
      {"set_shapes", Returning(OutputShapes(network))},
      {"enqueue", ffi::Function::FromPacked([](ffi::PackedArgs, ffi::Any*) {})},
      {"profile_layers", Returning("[]")}};
  *result = json::Object{{"create_context", Returning(context)},
                         {"runtime_cache", Returning(ffi::Bytes())}};
}

TVM_FFI_STATIC_INIT_BLOCK() {
  const char* info = R"({"name": "null", "flavour": "null", "version": "0.0.0",
                         "portable": true, "on_host": true})";
  const json::Array plan_and_timings = {ffi::Bytes("nothing", 7), ffi::Bytes()};
  ffi::Function::SetGlobal("tvm_tensorrt.driver.null.describe", Returning(info), true);
  ffi::Function::SetGlobal("tvm_tensorrt.driver.null.build", Returning(plan_and_timings), true);
  ffi::Function::SetGlobal("tvm_tensorrt.driver.null.load", ffi::Function::FromPacked(Load), true);
}

}  // namespace
