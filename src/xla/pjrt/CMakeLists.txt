stridewise_module(pjrt stridewise_xla ${CMAKE_DL_LIBS})

# c_api/ needs OpenXLA's header. Without it, absent/ stands in and says how to get it.
if(pjrt_include)
  file(GLOB client_sources CONFIGURE_DEPENDS c_api/*.cpp)
  use_pjrt_header(stridewise_pjrt)
else()
  set(client_sources absent/client.cpp)
endif()
target_sources(stridewise_pjrt PRIVATE ${client_sources})
