pkg_check_modules(text_libraries REQUIRED IMPORTED_TARGET libpcre2-8 libutf8proc)
find_library(SENTENCEPIECE_LIBRARY sentencepiece REQUIRED)
stridewise_module(tokenizer stridewise_model PkgConfig::text_libraries ${SENTENCEPIECE_LIBRARY})
