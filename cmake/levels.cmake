# A CPU kernel's file name ends in the level that it is built for. Only those files get a level's
# flags, and they run only on a processor that has it. Those in x86/ and arm/ use one instruction
# set; those that end in "simd" are written in cpu/simd.h, and are built for either.
set(all_levels "/cpu/(.*[/_])?(simd|avx2|avx512|vnni|neon|dotprod)\\.c$")
set(level_sources ${library_sources})
list(FILTER level_sources INCLUDE REGEX "${all_levels}")
list(FILTER library_sources EXCLUDE REGEX "${all_levels}")

function(assay_add_level endings)
  list(FILTER level_sources INCLUDE REGEX "(${endings})\\.c$")
  # Clang would take minutes to optimize each of them with a fuzzer's instruments in.
  set_property(SOURCE ${level_sources} PROPERTY COMPILE_OPTIONS ${ARGN} $<$<BOOL:${ASSAY_FUZZ}>:-O0>)
  set(library_sources ${library_sources} ${level_sources} PARENT_SCOPE)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  assay_add_level("simd|avx2" -mavx2 -mfma -mf16c)
  set(avx512 -DLEVEL_AVX512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mf16c)
  assay_add_level(avx512 ${avx512})
  assay_add_level(vnni ${avx512} -DLEVEL_VNNI -mavx512vnni)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # GCC's scheduling ahead of register allocation starts so many loads early that the sums spill.
  set(keep_order $<$<C_COMPILER_ID:GNU>:-fno-schedule-insns>)
  assay_add_level("simd|neon" ${keep_order})
  if(APPLE) # whose compiler takes the extension for granted
    assay_add_level(dotprod ${keep_order} -DLEVEL_DOTPROD)
  else()
    assay_add_level(dotprod ${keep_order} -DLEVEL_DOTPROD -march=armv8.2-a+dotprod)
  endif()
endif()
