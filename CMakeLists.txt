cmake_minimum_required(VERSION 3.22...3.27)

file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9]+(\\.[0-9]+)*" version "${version_line}")
project(tvm_tensorrt VERSION ${version} LANGUAGES CXX)

option(TVM_TENSORRT_WERROR "Treat compiler warnings as errors" "$ENV{TVM_TENSORRT_WERROR}")
set(TVM_HOME "" CACHE PATH "A TVM 0.19 tree or package, for which to build the Relay adapter")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 17) # tvm-ffi's targets raise this where they need more.
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")
add_compile_options(-Wall -Wextra $<$<BOOL:${TVM_TENSORRT_WERROR}>:-Werror>)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_compile_options(-Wno-restrict) # GCC 12 warns falsely about "text" + std::string at -O3.
endif()

find_package(Threads REQUIRED)
find_package(Python REQUIRED COMPONENTS Interpreter)
if(NOT tvm_ffi_ROOT)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -m tvm_ffi.config --cmakedir
    OUTPUT_VARIABLE tvm_ffi_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
find_package(tvm_ffi CONFIG REQUIRED)

# The tables of dtypes, layer kinds and options. A change to a schema configures the build again.
file(GLOB schemas python/tvm_tensorrt/ir/*_schema.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS cmake/generate.py ${schemas})
execute_process(
  COMMAND "${Python_EXECUTABLE}" -B cmake/generate.py "${PROJECT_BINARY_DIR}"
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  COMMAND_ERROR_IS_FATAL ANY)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/runtime/*.cc)
list(FILTER sources EXCLUDE REGEX "/src/runtime/(tensorrt/native/|relay/adapter)")
include_directories(src/runtime "${PROJECT_BINARY_DIR}")
add_library(tvm_tensorrt SHARED ${sources})
add_subdirectory(src/runtime/tensorrt/native)
target_link_libraries(
  tvm_tensorrt PRIVATE tvm_tensorrt_native tvm_ffi::header tvm_ffi::shared Threads::Threads
                       ${CMAKE_DL_LIBS})
target_link_options(tvm_tensorrt PRIVATE LINKER:--no-undefined)
set_source_files_properties(
  src/runtime/build/plan_provider.cc
  PROPERTIES COMPILE_DEFINITIONS TVM_TENSORRT_VERSION="${PROJECT_VERSION}")

if(SKBUILD)
  # In a wheel, tvm-ffi is the package next door and the adapter is compiled on first use.
  set_target_properties(tvm_tensorrt PROPERTIES INSTALL_RPATH "$ORIGIN/../../tvm_ffi/lib")
  install(TARGETS tvm_tensorrt LIBRARY DESTINATION lib)
  install(DIRECTORY src/runtime/relay DESTINATION lib PATTERN bridge.cc EXCLUDE)
else()
  include(cmake/Deployment.cmake)
endif()
