stridewise_module(options stridewise_config stridewise_pjrt ${CMAKE_DL_LIBS})
