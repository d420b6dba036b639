cmake_minimum_required(VERSION 3.21)
file(STRINGS include/assay/assay.h version REGEX "^#define ASSAY_VERSION ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(assay VERSION ${version} LANGUAGES C
  DESCRIPTION "Checked transformer kernels for CUDA, Metal, WebGPU and the CPU")

# A project that embeds this one gets the kernel library alone, unless it asks for more.
option(ASSAY_BUILD_COMMAND "Build the command and the harness, and so the model library" ${PROJECT_IS_TOP_LEVEL})
option(ASSAY_BUILD_MODEL "Build the model library, on Jansson, PCRE2 and utf8proc" OFF)
option(ASSAY_BUILD_SIMULATOR "Build the Metal simulator, except on a Mac" ${PROJECT_IS_TOP_LEVEL})
option(ASSAY_INSTALL "Install what is built" ${PROJECT_IS_TOP_LEVEL})
option(ASSAY_TESTS "Build the tests, which need the command" OFF)
option(ASSAY_FUZZ "Build the tests' fuzzer, which needs Clang" OFF)
option(ASSAY_WERROR "Treat warnings as errors" OFF)
set(ASSAY_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

find_package(Threads REQUIRED)
include(cmake/architectures.cmake)
include(cmake/compiler.cmake)
include(cmake/embed.cmake)
include(cmake/library.cmake)
include(cmake/tables.cmake)

# src/base/ has no state and no public name, so each library carries its own copy.
file(GLOB base_sources CONFIGURE_DEPENDS src/base/*.c)
if(APPLE)
  list(FILTER base_sources EXCLUDE REGEX "_linux\\.c$")
else()
  list(FILTER base_sources EXCLUDE REGEX "_macos\\.c$")
endif()
add_library(assay_base OBJECT ${base_sources})

# The kernel library. It links only the C library; drivers are loaded at run time.
file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS
  src/formats/*.c src/ops/*.c src/runtime/*.c src/backends/*.c)
assay_table(library_sources include/assay/assay.h assay_type ASSAY format formats/format.h FORMAT_COUNT)
assay_table(library_sources include/assay/ops.h assay_op_kind ASSAY_OP op ops/op.h OP_END)
assay_embed(library_sources cuda_sources src/backends/cuda *.cu *.cuh)
assay_embed(library_sources metal_sources src/backends/metal *.metal *.mh)
assay_embed(library_sources webgpu_sources src/backends/webgpu *.wgsl)

# wgpu-native is loaded at run time too, but its headers are needed now. scripts/setup.sh installs them.
find_path(ASSAY_WEBGPU_HEADERS wgpu.h PATH_SUFFIXES webgpu DOC "The folder of wgpu-native's headers"
  HINTS "$ENV{XDG_DATA_HOME}/assay/webgpu/include" "$ENV{HOME}/.local/share/assay/webgpu/include"
    "$ENV{CONDA_PREFIX}/include")
if(EXISTS "${ASSAY_WEBGPU_HEADERS}/webgpu.h")
  file(STRINGS "${ASSAY_WEBGPU_HEADERS}/wgpu.h" has_webgpu REGEX wgpuQueueGetTimestampPeriod) # 27 on
endif()
if(has_webgpu)
  include_directories(SYSTEM "${ASSAY_WEBGPU_HEADERS}")
  add_compile_definitions(ASSAY_HAS_WEBGPU)
else()
  list(FILTER library_sources EXCLUDE REGEX /webgpu/native/)
endif()

include(cmake/levels.cmake)
assay_library(assay assay ${library_sources})

if(ASSAY_BUILD_SIMULATOR AND NOT APPLE)
  include(cmake/simulator.cmake)
endif()

# Whole models on top of it: their files, tokenizers and generation.
set(model_modules jansson libpcre2-8 libutf8proc)
if(SKBUILD) # whose kernels must still install where those are missing
  find_package(PkgConfig QUIET)
  pkg_check_modules(assay_wheel_model QUIET ${model_modules})
  if(NOT assay_wheel_model_FOUND)
    set(ASSAY_BUILD_COMMAND OFF)
  endif()
endif()
if(ASSAY_BUILD_MODEL OR ASSAY_BUILD_COMMAND)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(assay_model_needs REQUIRED IMPORTED_TARGET ${model_modules})
  file(GLOB_RECURSE model_sources CONFIGURE_DEPENDS src/files/*.c src/model/*.c src/engine/*.c)
  assay_list_architectures(model_sources)
  assay_library(assay_model model ${model_sources})
  foreach(form objects shared static)
    target_link_libraries(assay_model_${form} PRIVATE PkgConfig::assay_model_needs)
  endforeach()
  target_link_libraries(assay_model_shared PUBLIC assay_shared)
  target_link_libraries(assay_model_static PUBLIC assay_static)
endif()

if(ASSAY_BUILD_COMMAND)
  # The checker, the benchmark and the report, which reach inside both libraries.
  file(GLOB_RECURSE harness_sources CONFIGURE_DEPENDS src/harness/*.c)
  assay_embed(harness_sources report_assets src/harness/report *.css *.js)
  assay_embed(harness_sources kernel_file_sources src/harness/kernel_file *.py *.starter *.triton)
  assay_embed(harness_sources python_sources python/assay/_harness *.py)
  assay_library(assay_harness harness ${harness_sources} INSIDE assay_objects assay_model_objects)
  foreach(form objects shared static)
    target_link_libraries(assay_harness_${form} PRIVATE PkgConfig::assay_model_needs)
  endforeach()
  # Python loads the shared library, whoever started it.
  if(SKBUILD)
    set(harness_file "libassay_harness${CMAKE_SHARED_LIBRARY_SUFFIX}")
  elseif(APPLE)
    set(harness_file "libassay_harness.${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}.dylib")
  else()
    set(harness_file "libassay_harness.so.${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}")
  endif()
  set_property(SOURCE src/harness/session/python_child.c APPEND PROPERTY
    COMPILE_DEFINITIONS "HARNESS_LIBRARY=\"${harness_file}\"")
  # For callbacks, which may call such functions as assay_dequantize.
  target_link_libraries(assay_harness_shared INTERFACE assay_shared)
  target_link_libraries(assay_harness_static INTERFACE assay_static)

  # The HTTP server, which only the command has. It loads libmicrohttpd at run time.
  file(GLOB_RECURSE serve_sources CONFIGURE_DEPENDS src/serve/*.c)
  add_library(assay_serve_objects OBJECT ${serve_sources})
  target_link_libraries(assay_serve_objects PRIVATE PkgConfig::assay_model_needs)

  # All of that with all its names, for the command and the tests.
  add_library(assay_tools STATIC $<TARGET_OBJECTS:assay_harness_objects> $<TARGET_OBJECTS:assay_base>
    $<TARGET_OBJECTS:assay_objects> $<TARGET_OBJECTS:assay_model_objects> $<TARGET_OBJECTS:assay_serve_objects>)
  target_link_libraries(assay_tools PUBLIC PkgConfig::assay_model_needs ${system_libraries})

  file(GLOB_RECURSE command_sources CONFIGURE_DEPENDS cli/*.c)
  add_executable(assay_command ${command_sources})
  set_target_properties(assay_command PROPERTIES OUTPUT_NAME assay EXPORT_NAME command)
  add_executable(assay::command ALIAS assay_command)
  target_include_directories(assay_command PRIVATE cli)
  target_link_libraries(assay_command PRIVATE assay_tools)
  add_dependencies(assay_command assay_harness_shared)
  set_property(TARGET assay_command APPEND PROPERTY BUILD_RPATH "${PROJECT_BINARY_DIR}")
endif()

if(ASSAY_BUILD_COMMAND AND PROJECT_IS_TOP_LEVEL)
  # Writes the op reference and the Python package's ops, for `make generate`.
  file(GLOB generator_sources CONFIGURE_DEPENDS scripts/generate/*.c)
  add_executable(generator ${generator_sources})
  target_link_libraries(generator PRIVATE assay_tools)

  # The examples use only the public names.
  add_executable(decoder_layer examples/decoder_layer.c)
  target_link_libraries(decoder_layer PRIVATE assay::assay_static m)
  add_executable(many_answers examples/many_answers.c)
  target_link_libraries(many_answers PRIVATE assay::model_static)
endif()

if(TARGET assay_simulator_core)
  include(cmake/metal.cmake)
endif()

if(ASSAY_INSTALL)
  include(cmake/install.cmake)
endif()

if(ASSAY_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
