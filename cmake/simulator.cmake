# The core of the Metal simulator, which runs on Linux. It needs clang only when it runs.

file(GLOB simulator_core_sources CONFIGURE_DEPENDS src/simulator/core/*.c)
file(GLOB simulator_inputs CONFIGURE_DEPENDS src/simulator/core/* src/simulator/msl/*)
assay_embed(simulator_core_sources msl_sources src/simulator/msl *)
add_library(assay_simulator_core OBJECT ${simulator_core_sources})

# What it caches is kept under a hash of its own source.
set(simulator_hash "")
foreach(path IN LISTS simulator_inputs)
  file(SHA1 "${path}" hash)
  string(SHA1 simulator_hash "${simulator_hash}${hash}")
endforeach()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${simulator_inputs})
set_source_files_properties(src/simulator/core/toolchain.c PROPERTIES
  COMPILE_DEFINITIONS SIMULATOR_HASH="${simulator_hash}")

# These run on fibers, whose stacks neither the sanitizers nor a shadow stack can follow.
set_source_files_properties(src/simulator/core/threads.c src/simulator/core/lanes.c
  src/simulator/core/memory.c PROPERTIES COMPILE_OPTIONS "-fno-sanitize=all;-fcf-protection=none")
