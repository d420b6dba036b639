# The library that plays Metal where there is none: the simulator's core, behind stand-ins for the
# Objective-C runtime and Metal's classes. libassay loads it by name, so it looks beside itself.
file(GLOB stand_in_sources CONFIGURE_DEPENDS src/simulator/objc/*.c)
add_library(assay_metal_simulator MODULE ${stand_in_sources}
  $<TARGET_OBJECTS:assay_simulator_core> $<TARGET_OBJECTS:assay_base>)
target_link_libraries(assay_metal_simulator PRIVATE ${system_libraries})

foreach(target IN ITEMS assay_shared assay_harness_shared assay_command)
  if(TARGET ${target})
    add_dependencies(${target} assay_metal_simulator)
    set_property(TARGET ${target} APPEND PROPERTY BUILD_RPATH $ORIGIN)
  endif()
endforeach()
