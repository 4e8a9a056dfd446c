pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8)
stridewise_module(engine stridewise_model)
target_link_libraries(stridewise_engine PRIVATE PkgConfig::pcre2)
