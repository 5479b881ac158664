# Runs an exported model with no Python. docs/guides/serving.md has the commands.
cmake_minimum_required(VERSION 3.22)
project(run_model LANGUAGES CXX)

find_package(tvm_tensorrt CONFIG REQUIRED)
add_executable(run_model main.cc ${tvm_tensorrt_GENERATION}.cc)
target_link_libraries(run_model PRIVATE tvm_tensorrt::runtime)
