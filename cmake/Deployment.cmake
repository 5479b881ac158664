# What `cmake --install` gives a program without Python: this runtime, tvm-ffi, TVM's own runtime,
# their headers, and a package for find_package(tvm_tensorrt). See docs/guides/serving.md.

# Installs a library that was built elsewhere under the name by which it is linked.
function(install_foreign_library path)
  get_filename_component(name "${path}" NAME)
  file(REAL_PATH "${path}" real)
  install(PROGRAMS "${real}" DESTINATION lib RENAME "${name}")
endfunction()

set_target_properties(tvm_tensorrt PROPERTIES INSTALL_RPATH "$ORIGIN")
install(TARGETS tvm_tensorrt LIBRARY DESTINATION lib)
get_target_property(ffi_library tvm_ffi::shared IMPORTED_LOCATION)
install_foreign_library("${ffi_library}")

if(TVM_HOME)
  set(generation relay)
  find_library(tvm_runtime tvm_runtime REQUIRED NO_CACHE NO_DEFAULT_PATH
               PATHS "${TVM_HOME}" PATH_SUFFIXES build lib)
  set(headers "${TVM_HOME}/include" "${TVM_HOME}/3rdparty/dlpack/include"
              "${TVM_HOME}/3rdparty/dmlc-core/include")

  # TVM's symbols stay undefined, to bind to the libtvm or libtvm_runtime that is loaded.
  add_library(tvm_tensorrt_relay SHARED src/runtime/relay/adapter.cc)
  target_include_directories(tvm_tensorrt_relay SYSTEM PRIVATE ${headers})
  target_compile_definitions(tvm_tensorrt_relay
                             PRIVATE "DMLC_USE_LOGGING_LIBRARY=<tvm/runtime/logging.h>")
  target_link_libraries(tvm_tensorrt_relay PRIVATE tvm_tensorrt)
  set_target_properties(tvm_tensorrt_relay PROPERTIES INSTALL_RPATH "$ORIGIN")
  install(TARGETS tvm_tensorrt_relay LIBRARY DESTINATION lib)
else()
  set(generation relax)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import importlib.util as u; print(*u.find_spec('tvm').submodule_search_locations)"
    OUTPUT_VARIABLE tvm_package OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(tvm_package AND EXISTS "${tvm_package}/lib/libtvm_runtime.so")
    set(tvm_runtime "${tvm_package}/lib/libtvm_runtime.so")
    file(GLOB tvm_backends "${tvm_package}/lib/libtvm_runtime_*.so")
  else()
    message(STATUS "No apache-tvm package and no TVM_HOME: TVM's runtime will not be installed")
  endif()
  get_target_property(headers tvm_ffi::header INTERFACE_INCLUDE_DIRECTORIES)
  list(REMOVE_DUPLICATES headers)
endif()

foreach(library IN LISTS tvm_runtime tvm_backends)
  install_foreign_library("${library}")
endforeach()
foreach(folder IN LISTS headers)
  install(DIRECTORY "${folder}/" DESTINATION include/tvm_tensorrt)
endforeach()

configure_file(cmake/tvm_tensorrtConfig.cmake.in tvm_tensorrtConfig.cmake @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/tvm_tensorrtConfig.cmake" DESTINATION lib/cmake/tvm_tensorrt)
