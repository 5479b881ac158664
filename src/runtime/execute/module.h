// A region as a tvm-ffi module, which Relax uses as it is.
#ifndef TVM_TENSORRT_MODULE_H_
#define TVM_TENSORRT_MODULE_H_

#include <tvm/ffi/extra/module.h>

#include <memory>

#include "execute/region.h"

namespace tvm_tensorrt {

ffi::Module ModuleOf(std::shared_ptr<Region> region);

// A list for a call's tensors, so that a steady call allocates none.
Tensors& ReusedByThread();

}  // namespace tvm_tensorrt

#endif  // TVM_TENSORRT_MODULE_H_
