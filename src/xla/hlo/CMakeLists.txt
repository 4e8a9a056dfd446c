stridewise_module(hlo stridewise_xla)
