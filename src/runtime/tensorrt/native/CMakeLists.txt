# The native driver, or where there is no TensorRT SDK a NativeDriver() that returns null.
if(TENSORRT_ROOT OR NOT "$ENV{TENSORRT_ROOT}" STREQUAL "")
  find_package(TensorRT REQUIRED)  # whoever names an SDK wants to hear that it is unusable
else()
  find_package(TensorRT QUIET)
endif()

if(TensorRT_FOUND)
  message(STATUS "Native driver: ${TensorRT_FLAVOUR} ${TensorRT_VERSION}")
  add_library(tvm_tensorrt_native OBJECT
    builder.cc control.cc definition.cc diagnostics.cc driver.cc engine.cc layers.cc library.cc)
  target_link_libraries(tvm_tensorrt_native PRIVATE TensorRT::headers)
  target_include_directories(tvm_tensorrt_native PRIVATE cuda_types)
  if(TensorRT_LIBRARY)
    get_filename_component(_folder "${TensorRT_LIBRARY}" DIRECTORY)
    set_property(SOURCE library.cc PROPERTY
      COMPILE_DEFINITIONS "TVM_TENSORRT_SDK_LIBRARY_DIR=\"${_folder}\"")
  endif()
else()
  message(STATUS "Native driver: none, since no TensorRT SDK was found (see TENSORRT_ROOT)")
  add_library(tvm_tensorrt_native OBJECT absent.cc)
endif()

target_link_libraries(tvm_tensorrt_native PRIVATE tvm_ffi::header ${CMAKE_DL_LIBS})
target_compile_features(tvm_tensorrt_native PRIVATE cxx_std_17)
set_target_properties(tvm_tensorrt_native PROPERTIES UNITY_BUILD OFF
  POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
