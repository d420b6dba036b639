# CPack runs this on the files that it is about to pack. Debian looks for some of them elsewhere.

if(CPACK_GENERATOR STREQUAL DEB)
  set(share "${CPACK_TEMPORARY_DIRECTORY}/usr/share")
  file(RENAME "${share}/doc/assay/LICENSE" "${share}/doc/assay/copyright")
  if(EXISTS "${share}/zsh")
    file(RENAME "${share}/zsh/site-functions" "${share}/zsh/vendor-completions")
    execute_process(COMMAND gzip -9n "${share}/man/man1/assay.1" COMMAND_ERROR_IS_FATAL ANY)
  endif()
endif()
