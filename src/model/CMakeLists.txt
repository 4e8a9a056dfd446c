find_package(CURL REQUIRED)
find_package(OpenSSL REQUIRED)
stridewise_module(model stridewise_config CURL::libcurl OpenSSL::Crypto)
