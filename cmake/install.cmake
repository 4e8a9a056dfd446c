# What `cmake --install` copies. Presets and catalogues are compiled in, so the program needs no data file.

include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/stridewise)
install(TARGETS stridewise_library EXPORT stridewise)
install(EXPORT stridewise NAMESPACE stridewise:: FILE stridewise-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(stridewise-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/stridewise-config-version.cmake DESTINATION ${package_folder})
install(DIRECTORY include/stridewise TYPE INCLUDE)

if(STRIDEWISE_PROGRAM)
  install(TARGETS stridewise)
  install(FILES packaging/completion.bash
          DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME stridewise)
  install(FILES README.md CONTRIBUTING.md LICENSE TYPE DOC)
  install(FILES packaging/copyright TYPE DOC)
  install(DIRECTORY docs examples TYPE DOC USE_SOURCE_PERMISSIONS PATTERN __pycache__ EXCLUDE)
endif()
