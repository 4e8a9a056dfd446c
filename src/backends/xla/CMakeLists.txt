stridewise_module(xla_backend stridewise_backends stridewise_hlo stridewise_pjrt stridewise_stablehlo)
# Its loops touch every weight, and -O2 alone leaves loops of unknown length scalar.
set_source_files_properties(upload.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON
                                                  COMPILE_OPTIONS "-O2;-ftree-vectorize;-fno-trapping-math")
