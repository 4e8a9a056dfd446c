stridewise_test(rows stridewise_rows)
