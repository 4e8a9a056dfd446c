find_package(LibLZMA REQUIRED)
find_package(ZLIB REQUIRED)
stridewise_module(hlo stridewise_xla LibLZMA::LibLZMA ZLIB::ZLIB)
